#include "trigger/history/history.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/protocol/jobid.h"
#include "common/protocol/wire.h"

#define HEADER_MAX ((size_t)256 << 10)
#define PRUNE_EVERY_MS HOUR_MS

char *history_path(const char *state_dir, const char *name)
{
    return xasprintf("%s/jobs/%s", state_dir ? state_dir : "/nonexistent", name);
}

int history_open(const char *state_dir, const char *id, int flags)
{
    char *path = history_path(state_dir, id);
    int fd = open(path, flags | O_CLOEXEC, 0600);
    free(path);
    return fd;
}

json_t *history_next_line(const char **at, const char *end)
{
    const char *newline = memchr(*at, '\n', (size_t)(end - *at));
    struct error unused;
    json_t *line = newline ? wire_parse(*at, (size_t)(newline - *at), &unused) : NULL;
    *at = newline ? newline + 1 : end;
    return line;
}

bool history_is_locked(int fd)
{
    return flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

struct header history_header(const char *state_dir, const char *id)
{
    struct header header = {0};
    int fd = history_open(state_dir, id, O_RDONLY);
    if (fd < 0)
        return header;
    char *start = xrealloc(NULL, HEADER_MAX);
    ssize_t length = read(fd, start, HEADER_MAX);
    const char *at = start;
    json_t *line = length > 0 ? history_next_line(&at, start + length) : NULL;
    header_read(&header, line);
    json_decref(line);
    free(start);
    close(fd);
    return header;
}

bool history_alive(const char *state_dir, const char *id)
{
    int fd = history_open(state_dir, id, O_RDONLY);
    bool alive = fd >= 0 && history_is_locked(fd);
    if (fd >= 0)
        close(fd);
    return alive;
}

void history_remove(const char *state_dir, const char *id)
{
    char *path = history_path(state_dir, id);
    unlink(path);
    free(path);
}

static void list_files(const char *state_dir, struct strlist *names)
{
    char *directory = history_path(state_dir, "");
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

void history_list(const char *state_dir, size_t most, struct strlist *ids)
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
        struct header header = history_header(state_dir, id.text);
        *ARRAY_PUSH(found, count) =
            (struct dated){id, header.created_at ? header.created_at : second_ms};
        header_free(&header);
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

void history_prune(const char *state_dir, int64_t keep_for_ms)
{
    char *stamp = history_path(state_dir, ".pruned");
    struct strlist names = {0};
    struct error unused;
    if (llabs(age_ms(stamp)) > PRUNE_EVERY_MS &&
        file_replace(stamp, "", 0, 0600, FILE_CACHED, &unused))
        list_files(state_dir, &names);
    for (size_t i = 0; i < names.count; i++) {
        char *path = history_path(state_dir, names.items[i]);
        char *id = xstrndup(names.items[i], JOBID_LENGTH); /* a draft has a suffix */
        struct jobid parsed;
        if (jobid_parse(id, &parsed) && age_ms(path) > keep_for_ms && !history_alive(state_dir, id))
            unlink(path);
        free(id);
        free(path);
    }
    strlist_free(&names);
    free(stamp);
}
