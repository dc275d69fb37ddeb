/* Finds a confined program, and starts, hears, ends and reaps the processes that run it. */
#pragma once

#include <sys/queue.h>

#include "listener/ipc/ipc.h"
#include "listener/root/fronts/fronts.h"
#include "listener/root/fronts/snapshot.h"
#include "listener/root/fronts/sockets.h"

struct child;

struct launcher {
    struct event_base *loop;
    int program; /* held open, so that this warden keeps its own front through an upgrade */
    LIST_HEAD(, child) children;
};
/* `program` is FRONT_NAME or UPLINK_NAME. Close it either way. */
bool launcher_open(struct launcher *launcher, struct event_base *loop, const char *program,
                   struct error *error);
void launcher_child_ended(struct launcher *launcher, pid_t pid, int status);
/* Waits for every process to end. All must have been retired or killed. */
void launcher_close(struct launcher *launcher);
/* Becomes the front's program, which prints the version and the TLS library. Returns on failure. */
void launcher_print_version(struct error *error);

struct child_handler {
    /* Returns false if the message breaks the rules. It may end the process. */
    bool (*on_message)(void *context, const struct message *message);
    /* It ended, broke the rules or missed its deadline, and is no longer the callee's. */
    void (*on_lost)(void *context, const char *cause);
};

struct child_order {
    const char *name; /* one of setup.h */
    const struct snapshot *snapshot;
    const int *handover; /* for a front with a broker, and for an uplink: its end */
    /* For a front. */
    const struct fronts_settings *settings;
    const struct sockets *sockets;
    const struct memfd *offered_crl; /* for a checker, optional */
};

/* It is killed after a deadline, unless it is told to serve. */
struct child *child_start(struct launcher *launcher, const struct child_order *order,
                          const struct child_handler *handler, void *context, struct error *error);
/* Returns where to send to it, until it is lost or ended. */
struct ipc *child_serve(struct child *child, const struct child_handler *handler);
/* For one that answers a question and exits, within the deadline. */
void child_ask(struct child *child, const struct message *question);
/* Handles what it says next, or its deadline, where no event loop is running. */
void child_wait(struct child *child);
/* Both end it, and accept NULL. One that is retired has a moment to send its last replies. */
void child_retire(struct child *child);
void child_kill(struct child *child);

/* What a MESSAGE_READY says. */
struct identity child_identity(const struct message *ready);
