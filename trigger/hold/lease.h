/*
 * One hold on many nodes: taking it, waiting for quiet, and renewing it. How long it lasts is
 * judged from when each request left, on this machine's clock, and never by what a node says.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/protocol/jobid.h"
#include "trigger/job/record.h"
#include "trigger/job/talk.h"
#include "trigger/tool.h"

enum grip {
    GRIP_ASKING,
    GRIP_RIVAL, /* another hold is there, and the host is asked again */
    GRIP_TAKEN, /* no run can start, but one is under way */
    GRIP_QUIET,
    GRIP_NONE, /* refused, unreachable, unmatched, or lost again */
};
#define GRIP_COUNT (GRIP_NONE + 1)

struct lease_host {
    struct lease *lease;
    enum grip grip;
    bool may_hold;  /* a request may have taken effect, so the host is to be released */
    bool confirmed; /* and the node has said so */
    int64_t good_until_ms;
    struct result result; /* the last answer that changed the grip */

    struct talk *talk;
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
    size_t counts[GRIP_COUNT];
    size_t unmatched;
    bool must_yield; /* an older hold is in the way */
    size_t open;     /* talks */

    struct tool *tool;
    struct record *record;
    json_t *request;
    json_t *renewal;
    size_t window;
    bool stopped;
    struct lease_host *queue_head;
    struct lease_host *queue_tail;
};

/* Starts asking the tool's hosts. `request` is a whole `hold`; it and `record` are borrowed. */
void lease_start(struct lease *lease, struct tool *tool, const struct jobid *job, json_t *request,
                 struct record *record);
/* Renews every quiet host now. `open` is 0 once all have answered. */
void lease_renew_all(struct lease *lease);
/* Until when at least `needed` hosts are sure to be quiet; 0 if fewer are now. */
int64_t lease_good_until_ms(const struct lease *lease, size_t needed);
/* Ends all talk with the nodes. It releases nothing. */
void lease_stop(struct lease *lease);
void lease_free(struct lease *lease);
