/*
 * The roll-out policy: which host goes next, and when to stop. Hosts are numbers and the time is an
 * argument. It does no I/O.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/units.h"
#include "common/protocol/outcome.h"

#define PACE_NO_LIMIT SIZE_MAX

struct pace_rules {
    size_t window;   /* at least 1 */
    size_t max_fail; /* how many failures are tolerated, or PACE_NO_LIMIT */
    size_t canary;   /* 0 for none */
    size_t batch;    /* 0 for none */
    int64_t batch_wait_ms;
};

enum pace_stop {
    PACE_GOING,
    PACE_CANARY_FAILED,
    PACE_CANARY_UNSEEN, /* it was only `started` */
    PACE_TOO_MANY_FAILED,
    PACE_HALTED,
};

enum pace_place {
    PACE_WAITING,
    PACE_ACTIVE,
    PACE_ENDED,
};

/* Others may read this, and change it only through the functions below. */
struct pace {
    struct pace_rules rules;
    enum pace_place *places;
    size_t first_waiting; /* no host before it is waiting */
    size_t waiting;
    size_t active;
    size_t failures;
    bool in_canary;
    size_t stage_used;    /* hosts that count towards the canary or the current batch */
    int64_t resume_at_ms; /* the end of a pause between batches */
    enum pace_stop stop;
};

void pace_init(struct pace *pace, const struct pace_rules *rules, size_t host_count);
void pace_free(struct pace *pace);
/* A waiting host takes no part, and counts for nothing. */
void pace_leave_out(struct pace *pace, size_t host);

/* Makes the next host active, if one may start now. */
bool pace_next(struct pace *pace, int64_t now_ms, size_t *host);
void pace_finish(struct pace *pace, size_t host, enum outcome outcome, int64_t now_ms);
/* An active host did nothing, and waits again in its old place. */
void pace_requeue(struct pace *pace, size_t host);
/* Adopts each limit that is stricter than the present one. */
void pace_tighten(struct pace *pace, size_t window, size_t max_fail);
void pace_halt(struct pace *pace);
/* No host is active, and none will start. Those still waiting are skipped. */
bool pace_over(const struct pace *pace);

/* A share of `total` hosts, rounded the cautious way for a limit and for a requirement. */
size_t pace_at_most(struct share share, size_t total);
size_t pace_at_least(struct share share, size_t total);
/* Like pace_at_most(), but never 0. */
size_t pace_width(struct share share, size_t total);
