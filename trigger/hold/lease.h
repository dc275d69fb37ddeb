/*
 * One hold on many nodes: taking it, waiting for quiet, and renewing it. How long it lasts is
 * judged from when each request left, on this machine's clock, and never by what a node says.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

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

/* Each has its own share of the connections, so that hosts which do not answer delay no renewal. */
enum lease_queue_kind {
    QUEUE_RENEWAL,
    QUEUE_RETRY, /* the last renewal got no answer */
    QUEUE_NOT_HELD,
};
#define QUEUE_COUNT (QUEUE_NOT_HELD + 1)

struct lease_queue {
    STAILQ_HEAD(, lease_host) waiting;
    size_t open;
    size_t open_max;
};

struct lease_host {
    struct lease *lease;
    enum lease_state state;
    bool may_hold;           /* a request may have taken effect, so the host is to be released */
    bool confirmed;          /* the node has said that it did */
    int64_t confirmed_at_ms; /* for the first time */
    int64_t good_until_ms;
    struct answer answer; /* the last answer that changed the state */

    struct exchange *exchange;
    struct event *due;
    int64_t asked_at_ms;
    bool sent_now;
    bool unanswered;           /* the last renewal got no answer */
    struct lease_queue *queue; /* while it waits there or has an exchange */
    STAILQ_ENTRY(lease_host) siblings;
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
    bool stopped;
    struct lease_queue queues[QUEUE_COUNT];
};

/*
 * Starts asking the hosts, `window` at a time; renewals are not held to that. `request` is a whole
 * `hold`; it and `record` are borrowed.
 */
void lease_start(struct lease *lease, const struct fleet *fleet, const struct request *request,
                 size_t window, struct record *record);
/* Renews every quiet host now. `open` is 0 once all have answered. */
void lease_renew_all(struct lease *lease);
/* Until when at least `needed` hosts are sure to be quiet; 0 if fewer are now. */
int64_t lease_good_until_ms(const struct lease *lease, size_t needed);
/* Ends all exchanges with the nodes. It releases nothing. */
void lease_stop(struct lease *lease);
void lease_free(struct lease *lease);
