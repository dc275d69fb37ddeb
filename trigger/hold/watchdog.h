/*
 * The process that runs the admin's command under a hold, and ends the command's whole tree before
 * the hold can lapse. It is apart from the tool, and needs nothing from it but later deadlines, so
 * it does this even if the tool is killed, stopped or stuck. It writes to no file.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "common/base/error.h"

enum watchdog_event {
    /* From the tool: */
    WATCHDOG_DEADLINE, /* the hold is sure until then, on the steady clock; 0 if it is lost */
    WATCHDOG_SIGNAL,   /* to be passed on to the command's process group */
    /* To the tool: */
    WATCHDOG_STARTED,    /* the command's pid, which is also its process group */
    WATCHDOG_UNRUNNABLE, /* an errno */
    WATCHDOG_SUSPENDED,  /* by this signal */
    WATCHDOG_STOPPING,   /* the deadline is near */
    /* One of these comes last: */
    WATCHDOG_EXITED,  /* by itself, with this status as a shell gives it */
    WATCHDOG_STOPPED, /* with this many processes that could not be ended */
};

struct watchdog_message {
    int64_t event;
    int64_t value;
};

struct watchdog_setup {
    char *const *argv;
    const char *hold;          /* becomes ROUSE_HOLD */
    struct rlimit descriptors; /* the command's limit */
    int terminal;              /* to be handed to the command, or -1 */
    int lock;                  /* stays open for as long as the command may run */
    int64_t deadline_ms;
    int64_t margin_ms; /* TERM comes this long before the deadline, and KILL half as long before */
};

/* Returns its pid, or -1. `socket` gets the tool's end; closing that stops the command too. */
pid_t watchdog_start(const struct watchdog_setup *setup, int *socket, struct error *error);
/* Never waits. False if the message could not be sent. */
bool watchdog_send(int socket, enum watchdog_event event, int64_t value);
