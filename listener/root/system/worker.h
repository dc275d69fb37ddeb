/*
 * A thread for work that may block, so that the warden's loop never does. A worker runs its tasks
 * one at a time, in order. When one outlasts the worker's patience, the worker counts as stalled
 * until that task returns, and nobody is kept waiting for it.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "common/base/buffer.h"

enum task_end {
    TASK_DROPPED, /* it never began, and never will */
    TASK_OVERDUE, /* it may still take effect. What `run` writes to must not be read */
    TASK_DONE,
};

/* The first member of a struct that owns all that `run` uses, since `run` may return very late. */
struct task {
    void (*run)(struct task *task); /* on the thread */
    /* On the loop, once, and never from within worker_add(). May be NULL. */
    void (*done)(struct task *task, enum task_end end);
    void (*release)(struct task *task); /* on the loop, last */
    bool outlasts_stall;                /* it is never dropped */

    STAILQ_ENTRY(task) link;
    bool answered;
};

/* A `release` for a task that owns nothing else. */
void task_free(struct task *task);

struct worker;

/* The thread starts with the first task. `on_recovery`, which may be NULL, follows a stall. */
struct worker *worker_new(struct event_base *loop, int64_t patience_ms,
                          void (*on_recovery)(void *context), void *context);
void worker_add(struct worker *worker, struct task *task);
bool worker_is_stalled(const struct worker *worker);
bool worker_is_idle(const struct worker *worker);
/* Blocks until all tasks are answered, for a process that has no loop running. */
void worker_finish(struct worker *worker);
/* file_append() on the worker, and then worker_finish(). False also if it took too long. */
bool worker_append(struct worker *worker, int fd, const struct buffer *text);
/* Finishes first. A stalled worker is left as it is, for a process that is about to exit. */
void worker_free(struct worker *worker);
