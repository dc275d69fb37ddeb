#include "trigger/net/session_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/protocol/wire.h"

#define FORMAT_VERSION 1
#define FILE_SIZE_MAX ((size_t)64 << 10)
#define PRUNE_EVERY_MS HOUR_MS
#define PRUNE_STAMP ".pruned"
#define SUFFIX ".session"

struct session_cache {
    char *state_dir;
    char *path;
    char *fingerprint;
    int64_t lifetime_ms;
    int fd; /* of the directory, or -1 */
};

struct file_name {
    char text[32];
};

static bool is_private(const struct stat *status)
{
    return status->st_uid == geteuid() && !(status->st_mode & (S_IRWXG | S_IRWXO));
}

static bool open_directory(struct session_cache *cache, struct error *error)
{
    if (cache->fd >= 0)
        return true;
    int fd = open(cache->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "%s", cache->path);
    struct stat status;
    if (fstat(fd, &status) != 0 || !is_private(&status)) {
        close(fd);
        return error_set(error, "%s must be yours alone, with mode 0700", cache->path);
    }
    cache->fd = fd;
    return true;
}

bool session_cache_check(struct session_cache *cache, struct error *error)
{
    return cache->fd >= 0 ||
           (directory_make(cache->state_dir, 0700, error) &&
            directory_make(cache->path, 0700, error) && open_directory(cache, error));
}

/* The name need only spread: the file itself says what it is bound to. */
static struct file_name name_for(const struct session_cache *cache, const char *node)
{
    uint64_t hash = hash_add(hash_text(cache->fingerprint), node, strlen(node));
    struct file_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 SUFFIX, hash);
    return name;
}

static json_t *read_record(const struct session_cache *cache, const char *name)
{
    int fd = openat(cache->fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    struct stat status;
    struct buffer bytes = {0};
    struct error ignored;
    json_t *record = NULL;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && is_private(&status) &&
        file_read_fd(fd, name, FILE_SIZE_MAX, &bytes, &ignored))
        record = wire_parse(buffer_text(&bytes), bytes.length, &ignored);
    buffer_free(&bytes);
    close(fd);
    return record;
}

static bool has_text(const json_t *record, const char *key, const char *text)
{
    return wire_text(record, key) && strcmp(wire_text(record, key), text) == 0;
}

/* A time in the future means that the clock was set back, and the true age is not known. */
static bool is_younger(int64_t made_at, int64_t span_ms)
{
    int64_t age_ms = clock_wall_ms() - made_at;
    return age_ms >= 0 && age_ms < span_ms;
}

bool session_cache_find(struct session_cache *cache, const char *node, struct buffer *session)
{
    struct error ignored;
    if (!cache->lifetime_ms || !open_directory(cache, &ignored))
        return false;
    json_t *record = read_record(cache, name_for(cache, node).text);
    bool found = wire_number(record, "v", 0) == FORMAT_VERSION && has_text(record, "node", node) &&
                 has_text(record, "credentials", cache->fingerprint) &&
                 is_younger(wire_number(record, "made_at", 0), cache->lifetime_ms) &&
                 clock_wall_ms() < wire_number(record, "expires_at", 0) &&
                 wire_get_bytes(record, session);
    json_decref(record);
    return found;
}

void session_cache_forget(struct session_cache *cache, const char *node)
{
    if (cache->fd >= 0)
        unlinkat(cache->fd, name_for(cache, node).text, 0);
}

void session_cache_keep(struct session_cache *cache, const char *node, const char *session,
                        size_t length, int64_t valid_until)
{
    struct error ignored;
    if (!cache->lifetime_ms || !session_cache_check(cache, &ignored))
        return;
    /* No rename, which makes ext4 write the file out: a reader passes over half a record. */
    session_cache_forget(cache, node);
    int fd = openat(cache->fd, name_for(cache, node).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    0600);
    if (fd < 0)
        return;
    json_t *record = json_object();
    wire_set_number(record, "v", FORMAT_VERSION);
    wire_set_text(record, "node", node);
    wire_set_text(record, "credentials", cache->fingerprint);
    wire_set_number(record, "made_at", clock_wall_ms());
    wire_set_number(record, "expires_at", valid_until);
    wire_set_bytes(record, session, length);
    struct buffer line = {0};
    wire_format(&line, record);
    if (!file_write_all(fd, line.data, line.length))
        session_cache_forget(cache, node);
    buffer_free(&line);
    json_decref(record);
    close(fd);
}

static bool file_is_younger(const struct session_cache *cache, const char *name, int64_t span_ms)
{
    struct stat status;
    return fstatat(cache->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           is_younger(status.st_mtime * SECOND_MS, span_ms);
}

void session_cache_prune(struct session_cache *cache)
{
    int64_t every_ms = cache->lifetime_ms < PRUNE_EVERY_MS ? cache->lifetime_ms : PRUNE_EVERY_MS;
    struct error ignored;
    if (!open_directory(cache, &ignored) || file_is_younger(cache, PRUNE_STAMP, every_ms))
        return;
    int stamp = openat(cache->fd, PRUNE_STAMP, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (stamp >= 0) {
        futimens(stamp, NULL);
        close(stamp);
    }
    struct strlist names = {0};
    directory_list(cache->path, &names, &ignored);
    for (size_t at = 0; at < names.count; at++)
        if (text_ends(names.items[at], SUFFIX) &&
            !file_is_younger(cache, names.items[at], cache->lifetime_ms))
            unlinkat(cache->fd, names.items[at], 0);
    strlist_free(&names);
}

struct session_cache *session_cache_new(const char *state_dir, const char *fingerprint,
                                        int64_t lifetime_ms)
{
    struct session_cache *cache = xcalloc(1, sizeof *cache);
    *cache = (struct session_cache){xstrdup(state_dir), xasprintf("%s/sessions", state_dir),
                                    xstrdup(fingerprint), lifetime_ms, -1};
    return cache;
}

void session_cache_free(struct session_cache *cache)
{
    if (cache->fd >= 0)
        close(cache->fd);
    free(cache->state_dir);
    free(cache->path);
    free(cache->fingerprint);
    free(cache);
}
