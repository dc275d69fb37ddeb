/*
 * The tool's side of a command under a hold. It tells the watchdog how long the hold is sure to
 * stand, and gives the command the terminal and job control as if the shell had started it.
 */
#include "trigger/hold/supervise.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "trigger/hold/watchdog.h"
#include "trigger/process/console.h"
#include "trigger/process/signals.h"
#include "trigger/process/status.h"

#define MARGIN_MAX_MS (10 * SECOND_MS)
#define MARGIN_PART 4
#define TICK_MS 50

struct supervisor {
    struct lease *lease;
    size_t needed;
    const char *program;
    int64_t margin_ms;
    int terminal; /* or -1 */
    int socket;   /* to the watchdog */
    pid_t command;

    int64_t good_until_ms;
    int64_t told_until_ms; /* what the watchdog knows of that */
    int64_t counted_at_ms;
    size_t counted_quiet;

    bool over;
    bool unrunnable;
    bool failed; /* the command did not run, or not to its own end */
    int status;
};

/* Recounted only when it matters, as that costs a pass over all hosts. */
static bool is_safe(struct supervisor *supervisor)
{
    const struct lease *lease = supervisor->lease;
    int64_t now_ms = clock_steady_ms();
    if (now_ms - supervisor->counted_at_ms >= supervisor->margin_ms / 4 ||
        lease->counts[LEASE_QUIET] != supervisor->counted_quiet) {
        supervisor->good_until_ms = lease_good_until_ms(lease, supervisor->needed);
        supervisor->counted_at_ms = now_ms;
        supervisor->counted_quiet = lease->counts[LEASE_QUIET];
    }
    return supervisor->good_until_ms > now_ms + supervisor->margin_ms;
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
    console_note("the hold was not renewed in time; %s", consequence);
}

static void on_tick(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct supervisor *supervisor = context;
    is_safe(supervisor);
    if (supervisor->good_until_ms != supervisor->told_until_ms &&
        watchdog_send(supervisor->socket, WATCHDOG_DEADLINE, supervisor->good_until_ms))
        supervisor->told_until_ms = supervisor->good_until_ms;
}

static bool has_terminal(const struct supervisor *supervisor, pid_t group)
{
    return supervisor->terminal >= 0 && tcgetpgrp(supervisor->terminal) == group;
}

/* Only a guess: in a pipeline the terminal stays where it is until the command reaches for it. */
static bool command_wants_terminal(const struct supervisor *supervisor)
{
    return has_terminal(supervisor, getpgrp()) && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

static void take_terminal_back(const struct supervisor *supervisor)
{
    if (supervisor->command && has_terminal(supervisor, supervisor->command))
        tcsetpgrp(supervisor->terminal, getpgrp());
}

/* The shell waits for the tool's group, so that is what must stop. */
static void suspend_tool(const struct supervisor *supervisor, int cause)
{
    take_terminal_back(supervisor);
    struct sigaction usual = {.sa_handler = SIG_DFL};
    struct sigaction before;
    sigaction(SIGTSTP, &usual, &before);
    /* An orphaned group ignores TSTP, and would wake a command that wants input in a loop. */
    kill(cause == SIGTSTP ? 0 : getpid(), cause == SIGTSTP ? SIGTSTP : SIGSTOP);
    sigaction(SIGTSTP, &before, NULL);
}

static void follow_suspension(const struct supervisor *supervisor, int cause)
{
    if (supervisor->terminal < 0 || cause == SIGSTOP)
        return;
    if (cause != SIGTSTP && has_terminal(supervisor, getpgrp()))
        tcsetpgrp(supervisor->terminal, supervisor->command);
    else
        suspend_tool(supervisor, cause);
    if (command_wants_terminal(supervisor))
        tcsetpgrp(supervisor->terminal, supervisor->command);
    watchdog_send(supervisor->socket, WATCHDOG_SIGNAL, SIGCONT);
}

static void take_message(struct supervisor *supervisor, const struct watchdog_message *message)
{
    int value = (int)message->value;
    switch (message->event) {
    case WATCHDOG_STARTED:
        supervisor->command = value;
        break;
    case WATCHDOG_UNRUNNABLE:
        supervisor->failed = supervisor->unrunnable = true;
        console_note("cannot run %s: %s", supervisor->program, strerror(value));
        break;
    case WATCHDOG_SUSPENDED:
        follow_suspension(supervisor, value);
        break;
    case WATCHDOG_STOPPING:
        supervisor->failed = true;
        say_why(supervisor, "stopping the command");
        break;
    case WATCHDOG_STOPPED:
        supervisor->failed = supervisor->over = true;
        if (value)
            console_note("warning: %d of the command's processes could not be stopped", value);
        break;
    default:
        supervisor->over = true;
        supervisor->status = value;
    }
}

static void on_readable(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct supervisor *supervisor = context;
    struct watchdog_message message;
    ssize_t length = recv(fd, &message, sizeof message, MSG_DONTWAIT);
    if (length == sizeof message)
        take_message(supervisor, &message);
    /* A reset only says that the watchdog left an order unread. Its own messages still follow. */
    if (length > 0 || (length < 0 && (errno == EAGAIN || errno == ECONNRESET)))
        return;
    supervisor->failed = supervisor->over = true;
    if (supervisor->command) {
        kill(-supervisor->command, SIGKILL);
        console_note("the command's watchdog has died; killing the command");
    }
}

static void on_signal(void *context, int signal_number)
{
    const struct supervisor *supervisor = context;
    watchdog_send(supervisor->socket, WATCHDOG_SIGNAL, signal_number);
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
    struct event *readable =
        event_new(base, supervisor->socket, EV_READ | EV_PERSIST, on_readable, supervisor);
    struct timeval span = clock_timeval(TICK_MS);
    event_add(tick, &span);
    event_add(readable, NULL);
    signals_listen(on_signal, supervisor);
    while (!supervisor->over)
        event_base_loop(base, EVLOOP_ONCE);
    event_free(readable);
    take_terminal_back(supervisor);
    bool stood = !supervisor->failed && stood_to_the_end(supervisor);
    signals_listen(NULL, NULL);
    event_free(tick);
    return stood ? supervisor->status : STATUS_HOLD_FAILED;
}

int supervise_command(struct lease *lease, size_t needed, char *const *argv,
                      const struct rlimit *descriptors, bool *ran)
{
    *ran = false;
    struct supervisor supervisor = {lease, needed, argv[0],
                                    .margin_ms = lease->for_ms / MARGIN_PART};
    if (supervisor.margin_ms > MARGIN_MAX_MS)
        supervisor.margin_ms = MARGIN_MAX_MS;
    if (!is_safe(&supervisor)) {
        say_why(&supervisor, "the command was not run");
        return STATUS_HOLD_FAILED;
    }
    signals_catch_also(SIGQUIT);
    signals_catch_also(SIGTSTP);
    /* The tool must go on renewing, and writing, while the command has the terminal. */
    signal(SIGTTOU, SIG_IGN);
    supervisor.terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    supervisor.told_until_ms = supervisor.good_until_ms;
    struct watchdog_setup setup = {
        .argv = argv,
        .hold = lease->job.text,
        .descriptors = *descriptors,
        .terminal = command_wants_terminal(&supervisor) ? supervisor.terminal : -1,
        .lock = record_lock_descriptor(lease->record),
        .deadline_ms = supervisor.good_until_ms,
        .margin_ms = supervisor.margin_ms,
    };
    struct error error;
    int status = STATUS_HOLD_FAILED;
    pid_t watchdog = watchdog_start(&setup, &supervisor.socket, &error);
    if (watchdog < 0) {
        console_note("%s", error.text);
    } else {
        status = supervise(&supervisor);
        *ran = !supervisor.unrunnable;
        close(supervisor.socket);
        TEMP_FAILURE_RETRY(waitpid(watchdog, NULL, 0));
    }
    if (supervisor.terminal >= 0)
        close(supervisor.terminal);
    return status;
}
