/*
 * --keep-trying: the hosts that could not be reached, until they are back or their time is up. They
 * are pinged outside the roll-out's window, so that they hold up no other host.
 */
#pragma once

#include "trigger/net/exchange.h"

/* One of the two is called once for each absent_add() that returned true. */
struct absent_handler {
    void (*on_back)(void *context, size_t host);
    /* The answer is the last `unreachable`, and is freed afterwards. */
    void (*on_given_up)(void *context, size_t host, struct answer *answer);
};

struct absent;

/* It opens `connections` at most at a time. `fleet` and `handler` must outlive it. */
struct absent *absent_new(const struct fleet *fleet, int64_t keep_trying_ms, size_t connections,
                          const struct absent_handler *handler, void *context);
/* False if the host's time, which runs from when it was first added, is up. */
bool absent_add(struct absent *absent, size_t host, const struct answer *answer);
/* Gives up on the hosts that are left, and frees it. */
void absent_end(struct absent *absent);
