/*
 * A forked process that works for the tool, and the messages between the two. A helper dies with
 * the tool, and ignores the signals that a terminal sends to both.
 *
 * The tool never waits for a helper: what it sends is queued. A helper does wait for the tool, and
 * that is all the back-pressure it needs.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

/* Either end's view of the other. */
struct helper;

/* What the members mean is up to the role. `bytes` arrives with a NUL after it. */
struct message {
    int type;
    uint64_t id;
    int64_t number;
    const char *bytes;
    size_t length;
};

struct helper_role {
    /* In the helper, with its own event loop and its copy of `context`. `begin` may be NULL. */
    void (*begin)(struct event_base *base, void *context);
    void (*on_order)(struct helper *tool, const struct message *order);
    /* In the tool. Both may call helper_free(), and on_died must. */
    void (*on_answer)(void *context, const struct message *answer);
    void (*on_died)(void *context);
};

struct helper *helper_start(struct event_base *base, const struct helper_role *role, void *context,
                            struct error *error);
/* Takes over `fd`, and passes it on with the order, unless it is -1. */
void helper_order(struct helper *helper, const struct message *order, int fd);
/* Kills and reaps it. */
void helper_free(struct helper *helper);

/* In the helper. One thread at a time. */
void helper_answer(struct helper *tool, const struct message *answer);
/* The descriptor that came with the order in hand. */
int helper_take_fd(struct helper *tool);
