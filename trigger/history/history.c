/*
 * A job's id and time follow the wall clock, which can be set back. So the file `.order` has a line
 * "ID CREATED_AT" for each job, in the order of their start. A record that it lacks, such as one
 * that an older rouse wrote, takes its place by its time.
 */
#include "trigger/history/history.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/units.h"
#include "common/protocol/jobid.h"
#include "common/protocol/wire.h"

#define HEADER_MAX ((size_t)256 << 10)
#define PRUNE_EVERY_MS HOUR_MS
#define ORDER_NAME ".order"
#define ORDER_SIZE_MAX ((size_t)256 << 20)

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

static char *pause_path(const char *state_dir, const char *id)
{
    char *name = xasprintf("%s" HISTORY_PAUSE_SUFFIX, id);
    char *path = history_path(state_dir, name);
    free(name);
    return path;
}

/* The file is empty, so that a full disk does not stand in the way. */
bool history_ask_to_pause(const char *state_dir, const char *id, struct error *error)
{
    char *path = pause_path(state_dir, id);
    bool ok = file_replace(path, "", 0, 0600, FILE_CACHED, error);
    free(path);
    return ok;
}

bool history_is_pausing(const char *state_dir, const char *id)
{
    char *path = pause_path(state_dir, id);
    bool asked = access(path, F_OK) == 0;
    free(path);
    return asked && history_alive(state_dir, id);
}

void history_remove(const char *state_dir, const char *id)
{
    char *path = history_path(state_dir, id);
    unlink(path);
    free(path);
}

void history_touch(const char *state_dir, const char *id)
{
    char *path = history_path(state_dir, id);
    utimensat(AT_FDCWD, path, NULL, 0);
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

static int compare_name(const void *name, const void *item)
{
    return strcmp(name, *(char *const *)item);
}

/*
 * The jobs of the order file that have a record among `names`, which is sorted; `listed` gets
 * which those are. Their times are raised where needed, so that each is later than the one before.
 */
static size_t read_order(const char *state_dir, const struct strlist *names, bool *listed,
                         struct dated **jobs)
{
    char *path = history_path(state_dir, ORDER_NAME);
    struct buffer text = {0};
    struct error unused;
    size_t count = 0;
    int64_t latest = 0;
    if (names->count)
        file_read(path, ORDER_SIZE_MAX, &text, &unused);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        const char *id = strsep(&line, " ");
        char **name = bsearch(id, names->items, names->count, sizeof *names->items, compare_name);
        struct dated job;
        if (!name || !line || listed[name - names->items] || !jobid_parse(id, &job.id) ||
            !units_number(line, 0, WIRE_NUMBER_MAX, &job.created_at, &unused))
            continue;
        listed[name - names->items] = true;
        job.created_at = latest = job.created_at > latest ? job.created_at : latest + 1;
        *ARRAY_PUSH(*jobs, count) = job;
    }
    buffer_free(&text);
    free(path);
    return count;
}

/* At least the `most` last jobs, in order. The caller frees them. */
static size_t find_last(const char *state_dir, size_t most, struct dated **jobs)
{
    struct strlist names = {0};
    list_files(state_dir, &names);
    bool *listed = xcalloc(names.count + 1, sizeof *listed);
    size_t count = read_order(state_dir, &names, listed, jobs);
    size_t unlisted = 0;
    /* An id orders jobs only to the second, so the oldest second is read whole. */
    for (size_t i = names.count; i--;) {
        struct jobid id;
        if (listed[i] || !jobid_parse(names.items[i], &id))
            continue;
        int64_t second_ms = jobid_created_ms(&id);
        if (unlisted++ >= most && count && second_ms != jobid_created_ms(&(*jobs)[count - 1].id))
            break;
        struct header header = history_header(state_dir, id.text);
        *ARRAY_PUSH(*jobs, count) =
            (struct dated){id, header.created_at ? header.created_at : second_ms};
        header_free(&header);
    }
    if (count)
        qsort(*jobs, count, sizeof **jobs, compare_dated);
    free(listed);
    strlist_free(&names);
    return count;
}

void history_list(const char *state_dir, size_t most, struct strlist *ids)
{
    struct dated *jobs = NULL;
    size_t count = find_last(state_dir, most, &jobs);
    for (size_t i = count > most ? count - most : 0; i < count; i++)
        strlist_add(ids, jobs[i].id.text);
    free(jobs);
}

static void format_order(struct buffer *out, const struct dated *job)
{
    buffer_printf(out, "%s %" PRId64 "\n", job->id.text, job->created_at);
}

void history_add(const char *state_dir, const struct jobid *job, int64_t created_at)
{
    int fd = history_open(state_dir, ORDER_NAME, O_RDWR | O_CREAT | O_APPEND);
    if (fd < 0)
        return;
    struct buffer lines = {0};
    struct dated *earlier = NULL;
    off_t size = lseek(fd, 0, SEEK_END);
    char last = '\n';
    /* A new file opens with the last record so far, whose time may lie ahead of the clock. */
    size_t count = size ? 0 : find_last(state_dir, 1, &earlier);
    if (count && !jobid_equal(&earlier[count - 1].id, job))
        format_order(&lines, &earlier[count - 1]);
    else if (pread(fd, &last, 1, size - 1) == 1 && last != '\n')
        buffer_add_char(&lines, '\n'); /* a crash tore the line before */
    format_order(&lines, &(struct dated){*job, created_at});
    file_write_all(fd, lines.data, lines.length);
    buffer_free(&lines);
    free(earlier);
    close(fd);
}

/* Drops the lines of records that are gone. */
static void shorten_order(const char *state_dir)
{
    struct strlist names = {0};
    list_files(state_dir, &names);
    bool *listed = xcalloc(names.count + 1, sizeof *listed);
    struct dated *jobs = NULL;
    size_t count = read_order(state_dir, &names, listed, &jobs);
    struct buffer lines = {0};
    for (size_t i = 0; i < count; i++)
        format_order(&lines, &jobs[i]);
    char *path = history_path(state_dir, ORDER_NAME);
    struct error unused;
    file_replace(path, buffer_text(&lines), lines.length, 0600, FILE_CACHED, &unused);
    free(path);
    buffer_free(&lines);
    free(jobs);
    free(listed);
    strlist_free(&names);
}

static int64_t age_ms(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? clock_wall_ms() - status.st_mtime * SECOND_MS : INT64_MAX;
}

/* `release` ends only a hold that is on record. */
static bool may_be_standing_hold(const char *state_dir, const char *id, int64_t record_age_ms)
{
    if (record_age_ms > REQUEST_SPAN_MAX_MS)
        return false;
    struct header header = history_header(state_dir, id);
    bool is_hold = header.request.op == OP_HOLD;
    header_free(&header);
    return is_hold;
}

void history_prune(const char *state_dir, int64_t keep_for_ms)
{
    char *stamp = history_path(state_dir, ".pruned");
    struct strlist names = {0};
    struct error unused;
    if (llabs(age_ms(stamp)) > PRUNE_EVERY_MS &&
        file_replace(stamp, "", 0, 0600, FILE_CACHED, &unused))
        list_files(state_dir, &names);
    bool removed = false;
    for (size_t i = 0; i < names.count; i++) {
        char *path = history_path(state_dir, names.items[i]);
        char *id = xstrndup(names.items[i], JOBID_LENGTH); /* a draft has a suffix */
        struct jobid parsed;
        if (jobid_parse(id, &parsed) && age_ms(path) > keep_for_ms &&
            !history_alive(state_dir, id) && !may_be_standing_hold(state_dir, id, age_ms(path)))
            removed |= unlink(path) == 0;
        free(id);
        free(path);
    }
    if (removed)
        shorten_order(state_dir);
    strlist_free(&names);
    free(stamp);
}
