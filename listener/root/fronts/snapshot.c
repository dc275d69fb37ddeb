#include "listener/root/fronts/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/files.h"
#include "listener/root/config/accounts.h"
#include "listener/root/config/libexec.h"
#include "listener/root/config/ownership.h"

#define CHUNK_SIZE 2048
#define ALL_SEALS (F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL)

static int memfd_begin(void)
{
    return memfd_create("roused", MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

static struct memfd *memfd_seal(int fd, bool filled, const char *name, struct error *error)
{
    if (!filled || fchmod(fd, 0400) != 0 || fcntl(fd, F_ADD_SEALS, ALL_SEALS) != 0) {
        error_errno(error, "%s", name);
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    struct memfd *memfd = xcalloc(1, sizeof *memfd);
    *memfd = (struct memfd){xstrdup(name), fd, (size_t)lseek(fd, 0, SEEK_END), 1};
    return memfd;
}

struct memfd *memfd_from_bytes(const char *name, const void *bytes, size_t length,
                               struct error *error)
{
    int fd = memfd_begin();
    return memfd_seal(fd, fd >= 0 && file_write_all(fd, bytes, length), name, error);
}

static bool copy_file(int to, int from, size_t limit)
{
    char chunk[CHUNK_SIZE];
    size_t size = 0;
    ssize_t got;
    while ((got = TEMP_FAILURE_RETRY(read(from, chunk, sizeof chunk))) > 0) {
        size += (size_t)got;
        errno = EFBIG;
        if (size > limit || !file_write_all(to, chunk, (size_t)got))
            break;
    }
    explicit_bzero(chunk, sizeof chunk);
    return got == 0;
}

static struct memfd *memfd_from_file(const char *path, size_t limit, struct error *error)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    int source = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    struct stat status;
    struct memfd *memfd = NULL;
    if (source < 0 || fstat(source, &status) != 0) {
        error_errno(error, "%s", path);
    } else if (!S_ISREG(status.st_mode)) {
        error_set(error, "%s: not a regular file", path);
    } else if ((uintmax_t)status.st_size > limit) {
        error_set(error, "%s: larger than the limit of %zu bytes", path, limit);
    } else {
        int fd = memfd_begin();
        memfd = memfd_seal(fd, fd >= 0 && copy_file(fd, source, limit), path, error);
    }
    if (source >= 0)
        close(source);
    return memfd;
}

void memfd_release(struct memfd *memfd)
{
    if (!memfd || --memfd->references)
        return;
    close(memfd->fd);
    free(memfd->name);
    free(memfd);
}

static bool memfd_equal(const struct memfd *a, const struct memfd *b)
{
    if (a == b || !a || !b)
        return a == b;
    char chunks[2][CHUNK_SIZE];
    bool equal = a->size == b->size;
    for (size_t at = 0; equal && at < a->size; at += CHUNK_SIZE) {
        ssize_t got = pread(a->fd, chunks[0], CHUNK_SIZE, (off_t)at);
        equal = got > 0 && pread(b->fd, chunks[1], CHUNK_SIZE, (off_t)at) == got &&
                memcmp(chunks[0], chunks[1], (size_t)got) == 0;
    }
    explicit_bzero(chunks, sizeof chunks);
    return equal;
}

/* Puppet's own account often owns the TLS files. 0 if there is none. */
static uid_t puppet_uid(void)
{
    struct account puppet;
    struct error ignored;
    if (!account_find(&puppet, "puppet", &ignored) && !account_find(&puppet, "pe-puppet", &ignored))
        return 0;
    uid_t uid = puppet.uid;
    account_free(&puppet);
    return uid;
}

/* Whoever can change the CA or a CRL decides who is an admin, so ownership is checked. */
static bool read_file(struct snapshot *snapshot, enum front_file which, const char *path,
                      uid_t also, struct error *error)
{
    size_t limit = which >= FRONT_CRL ? TLS_CRL_FILE_MAX : TLS_FILE_MAX;
    return ownership_check_for(path, also, error) &&
           (snapshot->files[which] = memfd_from_file(path, limit, error));
}

/* Any failure but "no such file" is a problem: skipping the file would undo its revocations. */
static bool read_pushed_crl(struct snapshot *snapshot, enum front_file which, const char *directory,
                            struct error *error)
{
    struct stat status;
    char *path = xasprintf("%s/" PUSHED_CRL_NAME, directory);
    bool ok = lstat(path, &status) == 0 ? read_file(snapshot, which, path, 0, error)
                                        : errno == ENOENT || error_errno(error, "%s", path);
    free(path);
    return ok;
}

/*
 * Any account can take the name of a directory under /dev/shm first. No CRL is ever stored in such
 * a one, so it hides no revocation, and must not let that account lock everyone out.
 */
static bool belongs_to_another(struct snapshot *snapshot, const char *directory)
{
    struct stat status;
    if (lstat(directory, &status) != 0 || status.st_uid == 0 || status.st_uid == geteuid())
        return false;
    snapshot->warning = xasprintf("%s belongs to user %u, so no CRL is kept there or taken from it",
                                  directory, (unsigned)status.st_uid);
    return true;
}

static bool read_crls(struct snapshot *snapshot, const struct fronts_settings *settings, uid_t also,
                      struct error *error)
{
    return read_file(snapshot, FRONT_CRL, settings->tls.crl, also, error) &&
           read_pushed_crl(snapshot, FRONT_PUSHED_CRL, settings->state_dir, error) &&
           (belongs_to_another(snapshot, settings->runtime_dir) ||
            read_pushed_crl(snapshot, FRONT_VOLATILE_CRL, settings->runtime_dir, error));
}

static bool checks_revocation(const struct fronts_settings *settings)
{
    return strcmp(settings->tls.crl, SETTING_NONE) != 0;
}

struct snapshot snapshot_read(const struct fronts_settings *settings)
{
    struct snapshot snapshot = {.leaf_only = settings->tls.leaf_only};
    struct error error;
    uid_t also = puppet_uid();
    if (checks_revocation(settings) && !read_crls(&snapshot, settings, also, &error))
        snapshot.crl_problem = xstrdup(error.text);
    if (!libexec_find_user(settings->user, &snapshot.uid, &snapshot.gid, &error) ||
        !read_file(&snapshot, FRONT_CA, settings->tls.ca, also, &error) ||
        !read_file(&snapshot, FRONT_CERT, settings->tls.cert, also, &error) ||
        !read_file(&snapshot, FRONT_KEY, settings->tls.key, also, &error))
        snapshot.keys_problem = xstrdup(error.text);
    return snapshot;
}

struct snapshot snapshot_unread(const struct fronts_settings *settings, const char *cause)
{
    return (struct snapshot){.keys_problem = xstrdup(cause),
                             .crl_problem = checks_revocation(settings) ? xstrdup(cause) : NULL};
}

struct snapshot snapshot_combine(const struct snapshot *crls, const struct snapshot *keys)
{
    struct snapshot both = {.uid = keys->uid,
                            .gid = keys->gid,
                            .leaf_only = crls->leaf_only,
                            .crl_problem = xstrdup_or_null(crls->crl_problem)};
    for (size_t i = 0; i < COUNT_OF(both.files); i++)
        if ((both.files[i] = (i >= FRONT_CRL ? crls : keys)->files[i]))
            both.files[i]->references++;
    return both;
}

static bool same_files(const struct snapshot *a, const struct snapshot *b, enum front_file first,
                       enum front_file last)
{
    for (size_t i = first; i <= last; i++)
        if (!memfd_equal(a->files[i], b->files[i]))
            return false;
    return true;
}

bool snapshot_same_keys(const struct snapshot *a, const struct snapshot *b)
{
    return a->uid == b->uid && a->gid == b->gid && same_files(a, b, FRONT_CA, FRONT_KEY);
}

bool snapshot_same_trust(const struct snapshot *a, const struct snapshot *b)
{
    return !a->crl_problem == !b->crl_problem && a->leaf_only == b->leaf_only &&
           same_files(a, b, FRONT_CA, FRONT_CA) && same_files(a, b, FRONT_CRL, FRONT_VOLATILE_CRL);
}

bool snapshot_equal(const struct snapshot *a, const struct snapshot *b)
{
    return a->settings_version == b->settings_version && snapshot_same_keys(a, b) &&
           snapshot_same_trust(a, b);
}

void snapshot_free(struct snapshot *snapshot)
{
    for (size_t i = 0; i < COUNT_OF(snapshot->files); i++)
        memfd_release(snapshot->files[i]);
    free(snapshot->keys_problem);
    free(snapshot->crl_problem);
    free(snapshot->warning);
    *snapshot = (struct snapshot){0};
}
