/*
 * A confined child, as the warden sees it: a process and a conduit. It is this binary executed
 * afresh, so it has its own address layout and nothing of the warden's memory or environment.
 */
#pragma once

#include "listener/ipc/conduit.h"
#include "listener/root/fronts/plan.h"
#include "listener/root/fronts/sockets.h"

#define CHILD_REPORT_DEADLINE_MS (30 * SECOND_MS)

struct child;

struct child_handler {
    /* Returns false if the frame breaks the rules. It may dismiss the child. */
    bool (*on_frame)(const struct frame *frame);
    /* It ended, broke the rules or missed its deadline, and has been dismissed. */
    void (*on_lost)(const char *cause);
};

struct child_order {
    const struct plan *plan;
    const struct sockets *sockets; /* NULL for a checker */
    const struct sealed *offered_crl;
};

/* The child has until CHILD_REPORT_DEADLINE_MS, unless it is put in service. */
struct child *child_start(struct event_base *base, const struct child_order *order,
                          const struct child_handler *handler, struct error *error);
void child_put_in_service(struct child *child, const struct child_handler *handler);
struct conduit *child_conduit(struct child *child);
/* Handles what it says next, or its deadline, where no event loop is running. */
void child_wait(struct child *child);
/* Hands it back: nothing more is heard of it, and it is killed after `grace_ms`. Accepts NULL. */
void child_dismiss(struct child *child, int64_t grace_ms);

/* What a FRAME_READY says. */
struct identity child_identity(const struct frame *ready);

/* Waits for every child to end, which all must have been dismissed. */
void children_finish(void);
