#include "trigger/hold/guard.h"

#include <signal.h>

#include "common/base/clock.h"
#include "trigger/hold/child.h"
#include "trigger/signals.h"

/* TERM comes this long before the hold can lapse, and KILL half as long before. */
#define MARGIN_MAX_MS (10 * SECOND_MS)
#define MARGIN_PART 4
#define TICK_MS 50

struct guard {
    struct lease *lease;
    size_t needed;
    struct child child;
    int64_t margin_ms;
    int64_t good_until_ms;
    int64_t kill_at_ms; /* 0 until the command has been told to stop */
    bool killed;
};

/* Recounted only when it matters, as that costs a pass over all hosts. */
static bool is_safe(struct guard *guard)
{
    int64_t limit_ms = clock_steady_ms() + guard->margin_ms;
    if (guard->good_until_ms <= limit_ms || guard->lease->counts[GRIP_NONE])
        guard->good_until_ms = lease_good_until_ms(guard->lease, guard->needed);
    return guard->good_until_ms > limit_ms;
}

static void say_why(const struct guard *guard, const char *consequence)
{
    const struct lease *lease = guard->lease;
    int64_t limit_ms = clock_steady_ms() + guard->margin_ms;
    for (size_t i = 0; i < lease->tool->hosts.count; i++) {
        const struct lease_host *host = &lease->hosts[i];
        if (!host->confirmed || (host->grip != GRIP_NONE && host->good_until_ms > limit_ms))
            continue;
        console_note("the hold on %s %s; %s", lease->tool->hosts.items[i].name,
                     host->grip == GRIP_NONE ? "has ended" : "could not be renewed", consequence);
        return;
    }
    console_note("the hold has lapsed; %s", consequence);
}

static void watch(struct guard *guard)
{
    int64_t now_ms = clock_steady_ms();
    if (!guard->kill_at_ms && !guard->child.ended && !is_safe(guard)) {
        guard->kill_at_ms = now_ms + guard->margin_ms / 2;
        if (guard->good_until_ms && guard->good_until_ms - guard->margin_ms / 2 < guard->kill_at_ms)
            guard->kill_at_ms = guard->good_until_ms - guard->margin_ms / 2;
        if (now_ms < guard->kill_at_ms) {
            child_signal(&guard->child, SIGTERM);
            child_signal(&guard->child, SIGCONT);
        }
        say_why(guard, "stopping the command");
    }
    if (guard->kill_at_ms && now_ms >= guard->kill_at_ms && !guard->killed) {
        child_signal(&guard->child, SIGKILL);
        guard->killed = true;
    }
}

static void on_tick(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    watch(context);
}

static void on_signal(void *context, int signal_number)
{
    struct guard *guard = context;
    if (signal_number != SIGCHLD) {
        child_signal(&guard->child, signal_number);
    } else if (child_check(&guard->child)) {
        watch(guard); /* nothing was renewed meanwhile */
        if (!guard->kill_at_ms)
            child_resume(&guard->child);
    }
}

static bool is_over(const struct guard *guard)
{
    /* Once it has been told to stop, the rest of its group must go as well. */
    return guard->child.ended &&
           (!guard->kill_at_ms || guard->killed || !child_signal(&guard->child, 0));
}

static void on_late_signal(void *context, int signal_number)
{
    if (signals_is_stop(signal_number))
        lease_stop(context);
}

/* A forced release since the last renewal would otherwise go unseen. */
static bool stood_to_the_end(struct guard *guard)
{
    struct lease *lease = guard->lease;
    signals_listen(on_late_signal, lease);
    lease_renew_all(lease);
    int64_t ended_at_ms = clock_steady_ms();
    while (lease->open && clock_steady_ms() < ended_at_ms + guard->margin_ms)
        event_base_loop(lease->tool->base, EVLOOP_ONCE);
    if (lease_good_until_ms(lease, guard->needed) > ended_at_ms)
        return true;
    say_why(guard, "the command ran without it for a time");
    return false;
}

static int supervise(struct guard *guard)
{
    struct event_base *base = guard->lease->tool->base;
    struct event *tick = event_new(base, -1, EV_PERSIST, on_tick, guard);
    struct timeval span = clock_timeval(TICK_MS);
    event_add(tick, &span);
    signals_listen(on_signal, guard);
    while (!is_over(guard))
        event_base_loop(base, EVLOOP_ONCE);
    child_close(&guard->child);
    bool stood = !guard->kill_at_ms && stood_to_the_end(guard);
    signals_listen(NULL, NULL);
    event_free(tick);
    return stood ? guard->child.status : STATUS_HOLD_FAILED;
}

int guard_run(struct lease *lease, size_t needed)
{
    struct guard guard = {lease, needed, .margin_ms = lease->for_ms / MARGIN_PART};
    if (guard.margin_ms > MARGIN_MAX_MS)
        guard.margin_ms = MARGIN_MAX_MS;
    if (!is_safe(&guard)) {
        say_why(&guard, "the command was not run");
        return STATUS_HOLD_FAILED;
    }
    signals_catch_also(SIGCHLD);
    signals_catch_also(SIGQUIT);
    signals_catch_also(SIGTSTP);
    struct error error;
    if (child_start(&guard.child, lease->tool, lease->job.text, &error))
        return supervise(&guard);
    child_close(&guard.child);
    console_note("%s", error.text);
    return STATUS_HOLD_FAILED;
}
