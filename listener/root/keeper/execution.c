#include "listener/root/keeper/execution.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "listener/root/engine/agent.h"
#include "listener/root/keeper/family.h"
#include "listener/root/system/detach.h"

#define PUPPET_LOCK_STEP_MS 25
#define ENDING_STEP_MS 20
#define STUCK_STEP_MS 1000
/* Output waits this long for more, or for the result, and then wakes three processes only once. */
#define GATHER_MS 10

struct watch {
    struct execution *execution;
    pid_t pid;
    bool exited;
    int64_t deadline_ms; /* first for the run, then for TERM to work */
    int64_t next_count_ms;
    int64_t notify_at_ms; /* 0 when the warden knows of all the output */
    struct family family;
};

enum outcome execution_outcome_of_signal(int signal_number)
{
    return signal_number == SIGNAL_CANCEL ? OUTCOME_CANCELLED : OUTCOME_INTERRUPTED;
}

static int signal_all(struct watch *watch, int signal_number)
{
    int count = family_signal(&watch->family, signal_number);
    if (count >= 0)
        return count;
    /* Orphans become our children, so while we have none, nothing of the run lives. */
    kill(-watch->pid, signal_number);
    return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
}

static void begin_ending(struct watch *watch, enum outcome cause)
{
    if (watch->execution->ended_by != OUTCOME_UNKNOWN)
        return;
    watch->execution->ended_by = cause;
    watch->deadline_ms = clock_steady_ms() + watch->execution->action->kill_after_ms;
    signal_all(watch, SIGTERM);
}

static void take_signals(struct watch *watch)
{
    int stop = 0;
    for (int number; (number = detach_next_signal(watch->execution->signals));)
        stop = number == SIGCHLD ? stop : number;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == watch->pid && !watch->exited) {
            watch->exited = true;
            watch->execution->status = status;
        }
    }
    if (stop == SIGNAL_CANCEL && watch->exited)
        kill(getpid(), stop); /* too late for this pass, but not for a next one */
    else if (stop)
        begin_ending(watch, execution_outcome_of_signal(stop));
}

static void look_at_puppet_lock(struct watch *watch)
{
    struct execution *execution = watch->execution;
    if (!execution->action->engine || execution->had_puppet_lock)
        return;
    pid_t holder = agent_lock_holder(&execution->setup->config->puppet);
    if (holder > 0 && process_descends_from(holder, watch->pid))
        execution->had_puppet_lock = true;
    else if (holder > 0)
        execution->saw_rival = true;
}

static int next_wait_ms(const struct watch *watch)
{
    const struct execution *execution = watch->execution;
    int64_t until_ms =
        execution->ended_by == OUTCOME_UNKNOWN ? watch->deadline_ms : watch->next_count_ms;
    if (watch->notify_at_ms && watch->notify_at_ms < until_ms)
        until_ms = watch->notify_at_ms;
    int64_t left_ms = until_ms - clock_steady_ms();
    int64_t most_ms =
        execution->action->engine && !execution->had_puppet_lock ? PUPPET_LOCK_STEP_MS : HOUR_MS;
    if (left_ms < 0)
        return 0;
    return (int)(left_ms < most_ms ? left_ms : most_ms);
}

static void wait_once(struct watch *watch)
{
    struct execution *execution = watch->execution;
    struct stream *streams = execution->capture->streams;
    bool only_orphans_left = watch->exited && execution->ended_by != OUTCOME_UNKNOWN;
    struct pollfd waits[] = {{streams[0].fd, POLLIN, 0},
                             {streams[1].fd, POLLIN, 0},
                             {only_orphans_left ? -1 : execution->signals, POLLIN, 0}};
    poll(waits, COUNT_OF(waits), next_wait_ms(watch));
    for (int i = 0; i < OUTPUT_STREAM_COUNT; i++)
        if (waits[i].revents && capture_read(execution->capture, i) > 0 && !watch->notify_at_ms)
            watch->notify_at_ms = clock_steady_ms() + GATHER_MS;
    if (watch->notify_at_ms && clock_steady_ms() >= watch->notify_at_ms) {
        watch->notify_at_ms = 0;
        keeper_notify_output(execution->setup, execution->capture);
    }
    if (waits[OUTPUT_STREAM_COUNT].revents || only_orphans_left)
        take_signals(watch);
    look_at_puppet_lock(watch);
}

/* Nothing else may start while a part of this run lives, so there is no giving up. */
static bool all_gone(struct watch *watch)
{
    int64_t now_ms = clock_steady_ms();
    if (now_ms < watch->next_count_ms)
        return false;
    int64_t late_ms = now_ms - watch->deadline_ms;
    watch->next_count_ms = now_ms + (late_ms > STUCK_STEP_MS ? STUCK_STEP_MS : ENDING_STEP_MS);
    if (late_ms >= 0 && !watch->exited)
        kill(watch->pid, SIGKILL); /* even if it is a listener */
    return signal_all(watch, late_ms >= 0 ? SIGKILL : 0) == 0 && watch->exited;
}

static void supervise(struct watch *watch)
{
    for (;;) {
        wait_once(watch);
        if (!watch->exited && clock_steady_ms() >= watch->deadline_ms)
            begin_ending(watch, OUTCOME_TIMEOUT);
        /* The end is the exit, not the end of output, which a daemon may hold open for good. */
        if (watch->execution->ended_by == OUTCOME_UNKNOWN ? watch->exited : all_gone(watch))
            return;
    }
}

bool execution_run(struct execution *execution, const struct launch *launch, struct error *error)
{
    pid_t pid = spawn_program(launch, error);
    if (pid < 0)
        return false;
    struct watch watch = {.execution = execution,
                          .pid = pid,
                          .deadline_ms = clock_steady_ms() + execution->action->timeout_ms,
                          .family = {.reaper = getpid()}};
    keeper_record_process(execution->setup, "child", watch.pid);
    supervise(&watch);
    if (!execution->ends_run)
        keeper_notify_output(execution->setup, execution->capture);
    family_free(&watch.family);
    return true;
}
