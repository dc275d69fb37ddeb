#include "listener/root/keeper/child.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "listener/root/engine/agent.h"
#include "listener/root/keeper/detach.h"
#include "listener/root/keeper/family.h"

#define PUPPET_LOCK_STEP_MS 25
#define ENDING_STEP_MS 20
#define STUCK_STEP_MS 1000
/* Output waits this long for more, or for the result, and then wakes three processes only once. */
#define GATHER_MS 10

struct watch {
    struct child *child;
    pid_t pid;
    bool exited;
    int64_t deadline_ms; /* first for the run, then for TERM to work */
    int64_t next_count_ms;
    int64_t ring_at_ms; /* 0 when the warden knows of all the output */
    struct family family;
};

enum outcome child_outcome_of_signal(int signal_number)
{
    return signal_number == SIGNAL_CANCEL ? OUTCOME_CANCELLED : OUTCOME_INTERRUPTED;
}

static int signal_all(struct watch *watch, int signal_number)
{
    int count = family_signal(&watch->family, signal_number);
    return count >= 0 ? count : kill(-watch->pid, signal_number) == 0;
}

static void begin_ending(struct watch *watch, enum outcome cause)
{
    if (watch->child->ended_by != OUTCOME_UNKNOWN)
        return;
    watch->child->ended_by = cause;
    watch->deadline_ms = clock_steady_ms() + watch->child->action->kill_after_ms;
    signal_all(watch, SIGTERM);
}

static void take_signals(struct watch *watch)
{
    int stop = 0;
    for (int number; (number = detach_next_signal(watch->child->signals));)
        stop = number == SIGCHLD ? stop : number;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == watch->pid && !watch->exited) {
            watch->exited = true;
            watch->child->status = status;
        }
    }
    if (stop == SIGNAL_CANCEL && watch->exited)
        kill(getpid(), stop); /* too late for this pass, but not for a next one */
    else if (stop)
        begin_ending(watch, child_outcome_of_signal(stop));
}

static void look_at_puppet_lock(struct watch *watch)
{
    struct child *child = watch->child;
    if (!child->action->engine || child->had_puppet_lock)
        return;
    pid_t holder = agent_lock_holder(&child->post->config->puppet);
    if (holder && process_descends_from(holder, watch->pid))
        child->had_puppet_lock = true;
    else if (holder)
        child->saw_rival = true;
}

static int next_wait_ms(const struct watch *watch)
{
    const struct child *child = watch->child;
    int64_t until_ms =
        child->ended_by == OUTCOME_UNKNOWN ? watch->deadline_ms : watch->next_count_ms;
    if (watch->ring_at_ms && watch->ring_at_ms < until_ms)
        until_ms = watch->ring_at_ms;
    int64_t left_ms = until_ms - clock_steady_ms();
    int64_t most_ms =
        child->action->engine && !child->had_puppet_lock ? PUPPET_LOCK_STEP_MS : HOUR_MS;
    if (left_ms < 0)
        return 0;
    return (int)(left_ms < most_ms ? left_ms : most_ms);
}

static void wait_once(struct watch *watch)
{
    struct child *child = watch->child;
    struct stream *streams = child->capture->streams;
    bool past_caring = watch->exited && child->ended_by != OUTCOME_UNKNOWN;
    struct pollfd waits[] = {{streams[0].fd, POLLIN, 0},
                             {streams[1].fd, POLLIN, 0},
                             {past_caring ? -1 : child->signals, POLLIN, 0}};
    poll(waits, COUNT_OF(waits), next_wait_ms(watch));
    for (int i = 0; i < CAPTURE_STREAMS; i++)
        if (waits[i].revents && capture_read(child->capture, i) > 0 && !watch->ring_at_ms)
            watch->ring_at_ms = clock_steady_ms() + GATHER_MS;
    if (watch->ring_at_ms && clock_steady_ms() >= watch->ring_at_ms) {
        watch->ring_at_ms = 0;
        keeper_ring(child->post);
    }
    if (waits[CAPTURE_STREAMS].revents || past_caring)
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
        kill(watch->pid, SIGKILL); /* whatever it calls itself */
    return signal_all(watch, late_ms >= 0 ? SIGKILL : 0) == 0 && watch->exited;
}

static void supervise(struct watch *watch)
{
    for (;;) {
        wait_once(watch);
        if (!watch->exited && clock_steady_ms() >= watch->deadline_ms)
            begin_ending(watch, OUTCOME_TIMEOUT);
        /* The end is the exit, not the end of output, which a daemon may hold open for good. */
        if (watch->child->ended_by == OUTCOME_UNKNOWN ? watch->exited : all_gone(watch))
            return;
    }
}

bool child_run(struct child *child, const struct launch *launch, struct error *error)
{
    struct watch watch = {.child = child,
                          .pid = spawn_program(launch, error),
                          .deadline_ms = clock_steady_ms() + child->action->timeout_ms,
                          .family = {.reaper = getpid()}};
    if (watch.pid < 0)
        return false;
    keeper_record_process(child->post, "child", watch.pid);
    supervise(&watch);
    if (watch.ring_at_ms && !child->ends_run)
        keeper_ring(child->post);
    family_free(&watch.family);
    return true;
}
