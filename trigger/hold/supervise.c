#include "trigger/hold/supervise.h"

#include <signal.h>

#include "common/base/clock.h"
#include "trigger/hold/held_command.h"
#include "trigger/process/console.h"
#include "trigger/process/signals.h"
#include "trigger/process/status.h"

/* TERM comes this long before the hold can lapse, and KILL half as long before. */
#define MARGIN_MAX_MS (10 * SECOND_MS)
#define MARGIN_PART 4
#define TICK_MS 50

struct supervisor {
    struct lease *lease;
    size_t needed;
    struct held_command command;
    int64_t margin_ms;
    int64_t good_until_ms;
    int64_t kill_at_ms; /* 0 until the command has been told to stop */
    bool killed;
};

/* Recounted only when it matters, as that costs a pass over all hosts. */
static bool is_safe(struct supervisor *supervisor)
{
    int64_t limit_ms = clock_steady_ms() + supervisor->margin_ms;
    if (supervisor->good_until_ms <= limit_ms || supervisor->lease->counts[LEASE_NONE])
        supervisor->good_until_ms = lease_good_until_ms(supervisor->lease, supervisor->needed);
    return supervisor->good_until_ms > limit_ms;
}

static void say_why(const struct supervisor *supervisor, const char *consequence)
{
    const struct lease *lease = supervisor->lease;
    int64_t limit_ms = clock_steady_ms() + supervisor->margin_ms;
    for (size_t i = 0; i < lease->fleet->hosts.count; i++) {
        const struct lease_host *host = &lease->hosts[i];
        if (!host->confirmed || (host->state != LEASE_NONE && host->good_until_ms > limit_ms))
            continue;
        console_note("the hold on %s %s; %s", lease->fleet->hosts.items[i].name,
                     host->state == LEASE_NONE ? "has ended" : "could not be renewed", consequence);
        return;
    }
    console_note("the hold has lapsed; %s", consequence);
}

static void watch(struct supervisor *supervisor)
{
    int64_t now_ms = clock_steady_ms();
    if (!supervisor->kill_at_ms && !supervisor->command.ended && !is_safe(supervisor)) {
        supervisor->kill_at_ms = now_ms + supervisor->margin_ms / 2;
        if (supervisor->good_until_ms &&
            supervisor->good_until_ms - supervisor->margin_ms / 2 < supervisor->kill_at_ms)
            supervisor->kill_at_ms = supervisor->good_until_ms - supervisor->margin_ms / 2;
        if (now_ms < supervisor->kill_at_ms) {
            held_command_signal(&supervisor->command, SIGTERM);
            held_command_signal(&supervisor->command, SIGCONT);
        }
        say_why(supervisor, "stopping the command");
    }
    if (supervisor->kill_at_ms && now_ms >= supervisor->kill_at_ms && !supervisor->killed) {
        held_command_signal(&supervisor->command, SIGKILL);
        supervisor->killed = true;
    }
}

static void on_tick(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    watch(context);
}

static void on_signal(void *context, int signal_number)
{
    struct supervisor *supervisor = context;
    if (signal_number != SIGCHLD) {
        held_command_signal(&supervisor->command, signal_number);
    } else if (held_command_check(&supervisor->command)) {
        watch(supervisor); /* nothing was renewed meanwhile */
        if (!supervisor->kill_at_ms)
            held_command_resume(&supervisor->command);
    }
}

static bool is_over(const struct supervisor *supervisor)
{
    /* Once it has been told to stop, the rest of its group must go as well. */
    return supervisor->command.ended && (!supervisor->kill_at_ms || supervisor->killed ||
                                         !held_command_signal(&supervisor->command, 0));
}

static void on_late_signal(void *context, int signal_number)
{
    if (signals_is_stop(signal_number))
        lease_stop(context);
}

/* A forced release since the last renewal would otherwise go unseen. */
static bool stood_to_the_end(struct supervisor *supervisor)
{
    struct lease *lease = supervisor->lease;
    signals_listen(on_late_signal, lease);
    lease_renew_all(lease);
    int64_t ended_at_ms = clock_steady_ms();
    while (lease->open && clock_steady_ms() < ended_at_ms + supervisor->margin_ms)
        event_base_loop(lease->fleet->base, EVLOOP_ONCE);
    if (lease_good_until_ms(lease, supervisor->needed) > ended_at_ms)
        return true;
    say_why(supervisor, "the command ran without it for a time");
    return false;
}

static int supervise(struct supervisor *supervisor)
{
    struct event_base *base = supervisor->lease->fleet->base;
    struct event *tick = event_new(base, -1, EV_PERSIST, on_tick, supervisor);
    struct timeval span = clock_timeval(TICK_MS);
    event_add(tick, &span);
    signals_listen(on_signal, supervisor);
    while (!is_over(supervisor))
        event_base_loop(base, EVLOOP_ONCE);
    held_command_close(&supervisor->command);
    bool stood = !supervisor->kill_at_ms && stood_to_the_end(supervisor);
    signals_listen(NULL, NULL);
    event_free(tick);
    return stood ? supervisor->command.status : STATUS_HOLD_FAILED;
}

int supervise_command(struct lease *lease, size_t needed, char *const *argv,
                      const struct rlimit *descriptors)
{
    struct supervisor supervisor = {lease, needed, .margin_ms = lease->for_ms / MARGIN_PART};
    if (supervisor.margin_ms > MARGIN_MAX_MS)
        supervisor.margin_ms = MARGIN_MAX_MS;
    if (!is_safe(&supervisor)) {
        say_why(&supervisor, "the command was not run");
        return STATUS_HOLD_FAILED;
    }
    signals_catch_also(SIGCHLD);
    signals_catch_also(SIGQUIT);
    signals_catch_also(SIGTSTP);
    struct error error;
    if (held_command_start(&supervisor.command, argv, descriptors, lease->job.text, &error))
        return supervise(&supervisor);
    held_command_close(&supervisor.command);
    console_note("%s", error.text);
    return STATUS_HOLD_FAILED;
}
