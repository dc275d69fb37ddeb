#include "listener/root/keeper/events.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "listener/root/config/accounts.h"
#include "listener/root/config/libexec.h"

/* Of packed events in one line of the record, unless it has only one. */
#define BATCH_SIZE_MAX ((size_t)16 << 10)

/* In memory, so that it needs no disk; and outside runtime_dir, which only root may enter. */
static char *path_for(const struct runid *run)
{
    return xasprintf("/dev/shm/rouse-events.%s", run->text);
}

const char *events_make_file(struct run_events *events, const char *user)
{
    struct account account;
    struct error ignored; /* starting the program meets the same fault, and reports it */
    char *path = path_for(&events->setup->file.id);
    events->fd = open(path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (events->fd < 0) {
        free(path);
        return "/dev/null";
    }
    if (user && account_find(&account, user, &ignored)) {
        if (fchown(events->fd, account.uid, account.gid) != 0)
            error_errno(&events->problem, "%s", path);
        account_free(&account);
    }
    return events->path = path;
}

void events_remove_file(const struct runid *run)
{
    char *path = path_for(run);
    unlink(path);
    free(path);
}

static pid_t start_reader(const struct config *config, int in, int out, const char *job,
                          struct error *error)
{
    uid_t uid = 0;
    gid_t gid = 0;
    if (!libexec_find_user(config->fronts.user, &uid, &gid, error))
        return -1;
    int program = libexec_open(READER_NAME, error);
    if (program < 0)
        return -1;
    char ids[2][16];
    snprintf(ids[0], sizeof ids[0], "%u", (unsigned)uid);
    snprintf(ids[1], sizeof ids[1], "%u", (unsigned)gid);
    pid_t pid = fork();
    if (pid == 0) {
        if (dup2(in, STDIN_FILENO) >= 0 && dup2(out, STDOUT_FILENO) >= 0)
            libexec_execute(program,
                            (char *[]){(char *)READER_NAME, (char *)READER_VERSION, ids[0], ids[1],
                                       (char *)job, NULL},
                            error);
        _exit(EXIT_FAILURE);
    }
    if (pid < 0)
        error_errno(error, "cannot start " READER_NAME);
    close(program);
    return pid;
}

/* Reads to the end of the answer. False if that takes too long, or it is too large. */
static bool receive(int fd, struct buffer *answer)
{
    int64_t deadline_ms = clock_steady_ms() + READER_DEADLINE_MS;
    for (int64_t left_ms; (left_ms = deadline_ms - clock_steady_ms()) > 0;) {
        char chunk[16 << 10];
        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)left_ms) <= 0)
            continue;
        ssize_t length = read(fd, chunk, sizeof chunk);
        if (length <= 0 || answer->length + (size_t)length > READING_SIZE_MAX)
            return length == 0;
        buffer_add(answer, chunk, (size_t)length);
    }
    return false;
}

static bool run_reader(const struct config *config, int fd, const char *job, struct buffer *answer,
                       struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_errno(error, "cannot start " READER_NAME);
    pid_t pid = start_reader(config, fd, ends[1], job, error);
    close(ends[1]);
    bool ended = pid > 0 && receive(ends[0], answer);
    close(ends[0]);
    if (pid < 0)
        return false;
    /* It may be stuck on a disk, or have only closed its socket. An exit status stands. */
    kill(pid, SIGKILL);
    int status = -1;
    waitpid(pid, &status, ended ? 0 : WNOHANG);
    return (ended && status == 0 && answer->length >= sizeof(struct events_reading)) ||
           error_set(error, READER_NAME " failed, or passed its limit of time or memory");
}

static void record_batch(struct run_events *events, json_t *batch)
{
    json_t *line = json_pack("{ss so}", "type", "events", "events", batch);
    events->cut |= !run_file_append(&events->setup->file, line);
    events->capture->has_news = true;
}

static void record(struct run_events *events, const struct buffer *answer, char **first_failure)
{
    json_t *batch = json_array();
    struct resource_event event;
    size_t start = sizeof(struct events_reading); /* of the batch */
    size_t at = start;
    for (size_t next = at; event_unpack(answer, &next, &event); at = next) {
        if (events->count++ >= EVENTS_MAX || (events->size += next - at) > EVENTS_SIZE_MAX)
            break;
        if (at > start && next - start > BATCH_SIZE_MAX) {
            record_batch(events, batch);
            batch = json_array();
            start = at;
        }
        if (first_failure && !*first_failure && event.status == EVENT_FAILED)
            *first_failure = xstrdup(event.resource);
        event.diff = events->setup->job->diff ? event.diff : NULL;
        json_array_append_new(batch, event_to_json(&event));
    }
    events->cut |= at < answer->length;
    if (at > start)
        record_batch(events, batch);
    else
        json_decref(batch);
}

static struct events_reading take(struct run_events *events, int fd, const char *job,
                                  char **first_failure)
{
    struct events_reading reading = {0};
    struct buffer answer = {0};
    struct error error;
    if (run_reader(events->setup->config, fd, job, &answer, &error))
        memcpy(&reading, buffer_text(&answer), sizeof reading);
    else
        memcpy(reading.problem, error.text, sizeof reading.problem);
    reading.problem[sizeof reading.problem - 1] = '\0';
    if (reading.flags & READING_WHOLE) {
        events->counts = events->counts ? events->counts : xcalloc(1, sizeof *events->counts);
        event_counts_add(events->counts, &reading.counts);
        record(events, &answer, first_failure);
    }
    events->cut |= (reading.flags & (READING_WHOLE | READING_CUT)) != READING_WHOLE;
    if (reading.problem[0])
        error_set(&events->problem, "%s: %s", job ? "Puppet's report" : "$ROUSE_EVENTS",
                  reading.problem);
    buffer_free(&answer);
    return reading;
}

struct events_reading events_take_report(struct run_events *events, int fd, char **first_failure)
{
    return take(events, fd, events->setup->job->id.text, first_failure);
}

void events_finish(struct run_events *events, struct result *result)
{
    struct stat status;
    if (events->path) {
        unlink(events->path);
        if (fstat(events->fd, &status) == 0 && status.st_size)
            take(events, events->fd, NULL, NULL);
        close(events->fd);
    }
    result->event_counts = events->counts;
    result->events_cut = events->cut;
    if (events->problem.text[0])
        result_set(result, result->outcome, "%s%s%s", result->message ? result->message : "",
                   result->message ? "; " : "", events->problem.text);
}
