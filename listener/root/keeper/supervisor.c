#include "listener/root/keeper/supervisor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "listener/root/keeper/keeper.h"
#include "listener/root/system/detach.h"
#include "listener/root/system/log.h"
#include "listener/root/system/process.h"

#define POLL_MS 50

struct keeper {
    struct supervisor *supervisor;
    struct run *run;
    enum {
        KEEPER_UNBORN,
        KEEPER_CHILD,    /* its pipe tells */
        KEEPER_POLLED,   /* only its record does */
        KEEPER_CLEARING, /* it died, and another is ending what it started */
    } state;
    struct run_file file; /* until a child has it */
    struct event *event;  /* the pipe, or a timer */
    struct inspection *inspection;
    pid_t pid; /* 0 when not known */
    struct buffer unread;
    struct run_summary heard;
    struct run_copy copy;
    bool saw_output;
    bool cancelled;
    bool orphans_ended; /* only when told so: whoever ends them may be killed too */
};

struct inspection {
    struct task task;
    struct keeper *keeper; /* NULL once it has been detached */
    bool only_if_free;
    struct run_file file;
    struct run_summary summary;
};

static void on_pipe(evutil_socket_t fd, short what, void *context);
static void on_poll(evutil_socket_t fd, short what, void *context);

static struct keeper *new_keeper(struct supervisor *supervisor, struct run *run)
{
    run->keeper = xcalloc(1, sizeof *run->keeper);
    *run->keeper = (struct keeper){supervisor, run, .file = {.lock_fd = -1}};
    return run->keeper;
}

void supervisor_attach(struct supervisor *supervisor, struct run *run, const struct run_file *file)
{
    new_keeper(supervisor, run)->file = *file;
}

static void stop_watching(struct keeper *keeper)
{
    if (!keeper->event)
        return;
    int fd = event_get_fd(keeper->event);
    event_free(keeper->event);
    keeper->event = NULL;
    if (fd >= 0)
        close(fd);
}

void supervisor_detach(struct run *run)
{
    struct keeper *keeper = run->keeper;
    if (!keeper)
        return;
    if (keeper->inspection)
        keeper->inspection->keeper = NULL;
    stop_watching(keeper);
    run_file_close(&keeper->file);
    buffer_free(&keeper->unread);
    buffer_free(&keeper->copy.lines);
    result_free(&keeper->heard.result);
    free(keeper);
    run->keeper = NULL;
}

static void poll_in(struct keeper *keeper, int64_t span_ms)
{
    if (keeper->state != KEEPER_POLLED) {
        stop_watching(keeper);
        keeper->event = evtimer_new(keeper->supervisor->loop, on_poll, keeper);
        keeper->state = KEEPER_POLLED;
        keeper->pid = 0;
    }
    struct timeval span = clock_timeval(span_ms);
    evtimer_add(keeper->event, &span);
}

void supervisor_adopt(struct supervisor *supervisor, struct run *run)
{
    new_keeper(supervisor, run)->saw_output = true;
    poll_in(run->keeper, 0);
}

/* Like fork(). The child has the record's lock and the pipe, and we have neither. */
static pid_t fork_keeper(struct keeper *keeper, const char *name, struct keeper_setup *setup)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return -1;
    setup->config = *keeper->supervisor->config;
    setup->pipe = ends[1];
    int keep[] = {ends[1], setup->file.lock_fd};
    pid_t pid = detach_fork(name, keep, COUNT_OF(keep));
    if (pid == 0)
        return 0;
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return -1;
    }
    stop_watching(keeper);
    keeper->event =
        event_new(keeper->supervisor->loop, ends[0], EV_READ | EV_PERSIST, on_pipe, keeper);
    event_add(keeper->event, NULL);
    return pid;
}

static const struct action *action_of(const struct keeper *keeper)
{
    return policy_action(&(*keeper->supervisor->config)->policy, keeper->run->action);
}

bool supervisor_launch(struct run *run, const struct job *job, bool under_hold)
{
    struct keeper *keeper = run->keeper;
    struct keeper_setup setup = {.job = job, .file = keeper->file};
    pid_t pid = fork_keeper(keeper, run->action ? NAME_KEEPER : NAME_HOLD, &setup);
    if (pid == 0 && run->action)
        keeper_run(&setup, action_of(keeper), under_hold);
    if (pid == 0)
        keeper_hold(&setup);
    if (pid < 0)
        return false;
    run_file_close(&keeper->file);
    keeper->state = KEEPER_CHILD;
    keeper->pid = pid;
    return true;
}

/* What a dead keeper started may live on, and must not overlap the next run. */
static void end_orphans(struct keeper *keeper, const struct run_file *file,
                        const struct run_summary *summary)
{
    struct keeper_setup setup = {.file = *file};
    pid_t pid = fork_keeper(keeper, NAME_KEEPER, &setup);
    if (pid == 0) {
        const struct action *action = action_of(keeper);
        /* Taken as under a hold, which keeps cron out whether or not there is one. */
        struct locks locks =
            action ? locks_for(setup.config, action, action->exclusive) : (struct locks){0};
        keeper_end_orphans(&setup, summary, &locks);
    }
    if (pid < 0) {
        poll_in(keeper, POLL_MS);
        return;
    }
    log_warning("the keeper of run %s died; ending what it started", keeper->run->id.text);
    keeper->state = KEEPER_CLEARING;
    keeper->pid = 0;
}

/* Whether a record proves that its program was never started, and never will be. */
static bool never_began(const struct run_summary *summary)
{
    return summary->withdrawn || (summary->is_of_this_boot && !summary->keeper.pid);
}

/* Frees the keeper, by way of the queue. */
static void report_end(const struct keeper *keeper, const struct result *result, off_t size)
{
    keeper->supervisor->on_end(keeper->supervisor->context, keeper->run, result, size);
}

static void conclude(struct keeper *keeper, const struct run_file *file,
                     const struct run_summary *summary)
{
    keeper->saw_output = true;
    if (summary->has_result) {
        report_end(keeper, &summary->result, summary->size);
    } else if (!keeper->run->action || never_began(summary)) {
        report_end(keeper, NULL, summary->size);
    } else if (summary->is_of_this_boot && !keeper->orphans_ended) {
        end_orphans(keeper, file, summary);
    } else {
        struct result result =
            result_saying(OUTCOME_INTERRUPTED,
                          summary->is_of_this_boot
                              ? "its keeper died during the run, or had no room for the result"
                              : "the node rebooted during the run");
        report_end(keeper, &result, summary->size);
        result_free(&result);
    }
}

/* After a reboot, or while the lock's holder clears up after that keeper, its pid is anyone's. */
static pid_t find_keeper(const struct run_summary *summary)
{
    struct process process;
    pid_t pid = summary->keeper.pid;
    bool is_alive = pid > 1 && summary->is_of_this_boot && process_read(pid, &process) &&
                    process_is(&process, pid, summary->keeper.seen_at);
    return is_alive ? pid : 0;
}

static void act_on(struct keeper *keeper, const struct run_file *file,
                   const struct run_summary *summary)
{
    if (!summary->unreadable && !summary->has_keeper) {
        conclude(keeper, file, summary);
        return;
    }
    poll_in(keeper, POLL_MS);
    if (keeper->cancelled && !keeper->pid && (keeper->pid = find_keeper(summary)))
        kill(keeper->pid, SIGNAL_CANCEL);
    keeper->heard.quiet = keeper->heard.quiet || summary->quiet;
    if (keeper->heard.quiet)
        keeper->supervisor->on_quiet(keeper->supervisor->context, keeper->run);
    else if (keeper->run->action)
        keeper->supervisor->on_output(keeper->supervisor->context, keeper->run);
}

static void run_inspection(struct task *task)
{
    struct inspection *inspection = (struct inspection *)task;
    inspection->summary = run_file_inspect(&inspection->file, inspection->only_if_free, false);
}

static void finish_inspection(struct task *task, enum task_end end)
{
    struct inspection *inspection = (struct inspection *)task;
    struct keeper *keeper = inspection->keeper;
    if (!keeper)
        return;
    keeper->inspection = NULL;
    if (end == TASK_DONE) {
        act_on(keeper, &inspection->file, &inspection->summary);
        return;
    }
    struct run_file file = {keeper->supervisor->places, keeper->run->id, .lock_fd = -1};
    struct run_summary summary = run_file_inspect(&file, inspection->only_if_free, true);
    act_on(keeper, &file, &summary);
    run_file_close(&file);
    result_free(&summary.result);
}

static void free_inspection(struct task *task)
{
    struct inspection *inspection = (struct inspection *)task;
    run_file_close(&inspection->file);
    result_free(&inspection->summary.result);
    free(inspection);
}

static void on_poll(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct keeper *keeper = context;
    bool needs_lines =
        (keeper->cancelled && !keeper->pid) || (!keeper->run->action && !keeper->heard.quiet);
    keeper->inspection = xcalloc(1, sizeof *keeper->inspection);
    *keeper->inspection =
        (struct inspection){{run_inspection, finish_inspection, .release = free_inspection},
                            keeper,
                            !needs_lines,
                            .file = {keeper->supervisor->places, keeper->run->id, .lock_fd = -1}};
    worker_add(keeper->supervisor->reader, &keeper->inspection->task);
}

/* Returns whether there was an empty line. */
static bool take_lines(struct keeper *keeper)
{
    bool has_empty = false;
    const char *text = buffer_text(&keeper->unread);
    size_t at = 0;
    for (const char *end; (end = strchr(text + at, '\n')); at = (size_t)(end + 1 - text)) {
        const char *line = text + at;
        if (run_file_is_output(line) || keeper->copy.lines.length)
            buffer_add(&keeper->copy.lines, line, (size_t)(end + 1 - line));
        if (end == line)
            has_empty = true;
        else if (!run_file_is_output(line))
            run_summary_add(&keeper->heard, line, (size_t)(end - line));
    }
    keeper->copy.offset = keeper->heard.size - (off_t)keeper->copy.lines.length;
    buffer_drop(&keeper->unread, at);
    return has_empty;
}

static void on_pipe(evutil_socket_t fd, short what UNUSED, void *context)
{
    struct keeper *keeper = context;
    struct supervisor *supervisor = keeper->supervisor;
    char chunk[1024];
    ssize_t got;
    while ((got = read(fd, chunk, sizeof chunk)) > 0)
        buffer_add(&keeper->unread, chunk, (size_t)got);
    bool has_empty = take_lines(keeper);
    if (keeper->state == KEEPER_CLEARING)
        keeper->orphans_ended = keeper->orphans_ended || has_empty;
    else
        keeper->saw_output = keeper->saw_output || has_empty;
    if (keeper->heard.has_result)
        report_end(keeper, &keeper->heard.result, keeper->heard.size);
    else if (got == 0 && keeper->heard.withdrawn)
        report_end(keeper, NULL, 1);
    else if (got == 0)
        poll_in(keeper, 0);
    else if (keeper->heard.quiet)
        supervisor->on_quiet(supervisor->context, keeper->run);
    else if (has_empty)
        supervisor->on_output(supervisor->context, keeper->run);
}

void supervisor_cancel(struct run *run)
{
    run->keeper->cancelled = true;
    if (run->keeper->state == KEEPER_CHILD)
        kill(run->keeper->pid, SIGNAL_CANCEL);
}

const struct run_copy *supervisor_copy(const struct run *run)
{
    const struct keeper *keeper = run->keeper;
    return keeper && keeper->heard.has_result && keeper->copy.lines.length ? &keeper->copy : NULL;
}

bool supervisor_saw_output(const struct run *run)
{
    return run->keeper && run->keeper->saw_output;
}
