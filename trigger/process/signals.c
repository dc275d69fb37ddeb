#include "trigger/process/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/alloc.h"

static volatile sig_atomic_t first;
static volatile sig_atomic_t urgent;
static pid_t owner;
static int wake[2] = {-1, -1};
static struct event *readable;
static signals_handler *listener;
static void *listener_context;

static void pass_on(int signal_number)
{
    /* A forked worker shares the pipe and the terminal, and would count one Ctrl-C twice. */
    if (getpid() != owner)
        return;
    int saved = errno;
    char byte = (char)signal_number;
    UNUSED ssize_t written = write(wake[1], &byte, 1); /* a full pipe wakes the loop already */
    errno = saved;
}

static void on_stop_request(int signal_number)
{
    if (first || signal_number != SIGINT)
        urgent = true;
    if (!first)
        first = signal_number;
    pass_on(signal_number);
}

static void on_readable(evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
    char byte;
    if (read(fd, &byte, 1) == 1 && listener)
        listener(listener_context, byte);
}

static void install(int signal_number, void (*handler)(int), int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    sigfillset(&action.sa_mask);
    sigaction(signal_number, &action, NULL);
}

void signals_catch(struct event_base *base)
{
    if (readable)
        return;
    if (pipe2(wake, O_CLOEXEC | O_NONBLOCK) != 0) {
        perror("rouse: pipe");
        abort();
    }
    owner = getpid();
    readable = event_new(base, wake[0], EV_READ | EV_PERSIST, on_readable, NULL);
    event_add(readable, NULL);
    install(SIGINT, on_stop_request, 0);
    install(SIGTERM, on_stop_request, 0);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
        install(SIGHUP, on_stop_request, 0);
}

void signals_catch_also(int signal_number)
{
    install(signal_number, pass_on, SA_RESTART);
}

void signals_drain(void)
{
    char bytes[64];
    while (read(wake[0], bytes, sizeof bytes) > 0)
        continue;
}

bool signals_is_stop(int signal_number)
{
    return signal_number == SIGINT || signal_number == SIGTERM || signal_number == SIGHUP;
}

void signals_listen(signals_handler *handler, void *context)
{
    listener = handler;
    listener_context = context;
}

int signals_first(void)
{
    return first;
}

bool signals_urgent(void)
{
    return urgent;
}

void signals_free(void)
{
    if (readable)
        event_free(readable);
    readable = NULL;
}
