/*
 * One hold on many nodes: taking it, waiting for quiet, and renewing it. How long it lasts is
 * judged from when each request left, on this machine's clock, and never by what a node says.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/protocol/jobid.h"
#include "trigger/history/record.h"
#include "trigger/net/exchange.h"

enum lease_state {
    LEASE_ASKING,
    LEASE_RIVAL, /* another hold is there, and the host is asked again */
    LEASE_TAKEN, /* no run can start, but one is under way */
    LEASE_QUIET,
    LEASE_NONE, /* refused, unreachable, unmatched, or lost again */
};
#define LEASE_STATE_COUNT (LEASE_NONE + 1)

struct lease_host {
    struct lease *lease;
    enum lease_state state;
    bool may_hold;  /* a request may have taken effect, so the host is to be released */
    bool confirmed; /* and the node has said so */
    int64_t good_until_ms;
    struct answer answer; /* the last answer that changed the state */

    struct exchange *exchange;
    struct event *due;
    int64_t asked_at_ms;
    bool sent_now;
    bool queued;
    struct lease_host *next_queued;
};

/* Others may read the first part. */
struct lease {
    struct jobid job;
    int64_t for_ms;
    struct lease_host *hosts;
    size_t counts[LEASE_STATE_COUNT];
    size_t unmatched;
    bool must_yield; /* an older hold is in the way */
    size_t open;     /* exchanges */

    const struct fleet *fleet;
    struct record *record;
    const struct request *request;
    struct request renewal; /* borrows from it */
    size_t window;
    bool stopped;
    struct lease_host *queue_head;
    struct lease_host *queue_tail;
};

/* Starts asking the hosts. `request` is a whole `hold`; it and `record` are borrowed. */
void lease_start(struct lease *lease, const struct fleet *fleet, const struct request *request,
                 size_t window, struct record *record);
/* Renews every quiet host now. `open` is 0 once all have answered. */
void lease_renew_all(struct lease *lease);
/* Until when at least `needed` hosts are sure to be quiet; 0 if fewer are now. */
int64_t lease_good_until_ms(const struct lease *lease, size_t needed);
/* Ends all exchanges with the nodes. It releases nothing. */
void lease_stop(struct lease *lease);
void lease_free(struct lease *lease);
