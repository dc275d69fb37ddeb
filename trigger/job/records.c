#include "trigger/job/records.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/protocol/jobid.h"
#include "common/protocol/wire.h"

#define HEADER_MAX ((size_t)256 << 10)
#define PRUNE_EVERY_MS HOUR_MS

char *records_path(const char *state_dir, const char *name)
{
    return xasprintf("%s/jobs/%s", state_dir ? state_dir : "/nonexistent", name);
}

int records_open(const char *state_dir, const char *id, int flags)
{
    char *path = records_path(state_dir, id);
    int fd = open(path, flags | O_CLOEXEC, 0600);
    free(path);
    return fd;
}

char *records_boot_id(void)
{
    struct buffer id = {0};
    struct error unused;
    file_read("/proc/sys/kernel/random/boot_id", 64, &id, &unused);
    return text_trim(buffer_take(&id));
}

json_t *records_next_line(const char **at, const char *end)
{
    const char *newline = memchr(*at, '\n', (size_t)(end - *at));
    struct error unused;
    json_t *line = newline ? wire_parse(*at, (size_t)(newline - *at), &unused) : NULL;
    *at = newline ? newline + 1 : end;
    return line;
}

bool records_is_locked(int fd)
{
    return flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

json_t *records_header(const char *state_dir, const char *id)
{
    int fd = records_open(state_dir, id, O_RDONLY);
    if (fd < 0)
        return NULL;
    char *start = xrealloc(NULL, HEADER_MAX);
    ssize_t length = read(fd, start, HEADER_MAX);
    const char *at = start;
    json_t *header = length > 0 ? records_next_line(&at, start + length) : NULL;
    free(start);
    close(fd);
    return header;
}

bool records_alive(const char *state_dir, const char *id)
{
    int fd = records_open(state_dir, id, O_RDONLY);
    bool alive = fd >= 0 && records_is_locked(fd);
    if (fd >= 0)
        close(fd);
    return alive;
}

void records_remove(const char *state_dir, const char *id)
{
    char *path = records_path(state_dir, id);
    unlink(path);
    free(path);
}

static void list_files(const char *state_dir, struct strlist *names)
{
    char *directory = records_path(state_dir, "");
    struct error unused; /* no directory, no jobs */
    directory_list(directory, names, &unused);
    free(directory);
}

struct dated {
    struct jobid id;
    int64_t created_at;
};

static int compare_dated(const void *a, const void *b)
{
    int64_t left = ((const struct dated *)a)->created_at;
    int64_t right = ((const struct dated *)b)->created_at;
    return (left > right) - (left < right);
}

void records_list(const char *state_dir, size_t most, struct strlist *ids)
{
    struct strlist names = {0};
    list_files(state_dir, &names);
    struct dated *found = NULL;
    size_t count = 0;
    /* An id orders jobs only to the second, so the oldest second is read whole. */
    for (size_t i = names.count; i--;) {
        struct jobid id;
        if (!jobid_parse(names.items[i], &id))
            continue;
        int64_t second_ms = jobid_created_ms(&id);
        if (found && count >= most && second_ms != jobid_created_ms(&found[count - 1].id))
            break;
        json_t *header = records_header(state_dir, id.text);
        *ARRAY_PUSH(found, count) =
            (struct dated){id, wire_number(header, "created_at", second_ms)};
        json_decref(header);
    }
    if (found)
        qsort(found, count, sizeof *found, compare_dated);
    for (size_t i = count > most ? count - most : 0; i < count; i++)
        strlist_add(ids, found[i].id.text);
    free(found);
    strlist_free(&names);
}

static int64_t age_ms(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? clock_wall_ms() - status.st_mtime * SECOND_MS : INT64_MAX;
}

void records_prune(const char *state_dir, int64_t keep_for_ms)
{
    char *stamp = records_path(state_dir, ".pruned");
    struct strlist names = {0};
    struct error unused;
    if (llabs(age_ms(stamp)) > PRUNE_EVERY_MS &&
        file_replace(stamp, "", 0, 0600, FILE_CACHED, &unused))
        list_files(state_dir, &names);
    for (size_t i = 0; i < names.count; i++) {
        char *path = records_path(state_dir, names.items[i]);
        char *id = xstrndup(names.items[i], JOBID_LENGTH); /* a draft has a suffix */
        struct jobid parsed;
        if (jobid_parse(id, &parsed) && age_ms(path) > keep_for_ms && !records_alive(state_dir, id))
            unlink(path);
        free(id);
        free(path);
    }
    strlist_free(&names);
    free(stamp);
}
