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

#define SCHEDULE_NO_LIMIT SIZE_MAX

struct schedule_rules {
    size_t window;   /* at least 1 */
    size_t max_fail; /* how many failures are tolerated, or SCHEDULE_NO_LIMIT */
    size_t canary;   /* 0 for none */
    size_t batch;    /* 0 for none */
    int64_t batch_wait_ms;
    size_t allow_down; /* this many unreachable hosts take no place in the canary or a batch */
    bool confirm;      /* after the canary and each batch, wait for schedule_confirm() */
};

enum schedule_stop {
    SCHEDULE_GOING,
    SCHEDULE_CANARY_FAILED,
    SCHEDULE_CANARY_UNSEEN, /* it was only `started` */
    SCHEDULE_TOO_MANY_FAILED,
    SCHEDULE_HALTED,
};

enum schedule_place {
    SCHEDULE_WAITING,
    SCHEDULE_ACTIVE,
    SCHEDULE_ABSENT, /* it could not be reached, and may yet come back */
    SCHEDULE_ENDED,
};

/* Others may read this, and change it only through the functions below. */
struct schedule {
    struct schedule_rules rules;
    enum schedule_place *places;
    size_t first_waiting; /* no host before it is waiting */
    size_t waiting;
    size_t active;
    size_t absent;
    size_t failures;
    size_t down;
    bool unconfirmed;
    bool in_canary;
    size_t stage_used;    /* hosts that count towards the canary or the current batch */
    int64_t resume_at_ms; /* the end of a pause between batches */
    enum schedule_stop stop;
};

void schedule_init(struct schedule *schedule, const struct schedule_rules *rules,
                   size_t host_count);
void schedule_free(struct schedule *schedule);
/* A waiting or absent host takes no part, and counts for nothing. */
void schedule_leave_out(struct schedule *schedule, size_t host);
/* Counts the outcome if it is a failure: for a host that ended before the roll-out was resumed. */
void schedule_count_failure(struct schedule *schedule, enum outcome outcome);
/* Makes a waiting host active whatever the rules say, as the job is under way there already. */
void schedule_take(struct schedule *schedule, size_t host);

/* Makes the next host active, if one may start now. */
bool schedule_next(struct schedule *schedule, int64_t now_ms, size_t *host);
void schedule_finish(struct schedule *schedule, size_t host, enum outcome outcome, int64_t now_ms);
/* An active or absent host did nothing, and waits again in its old place. */
void schedule_requeue(struct schedule *schedule, size_t host);
/* An active host gives up its place, until it is requeued or left out. */
void schedule_mark_absent(struct schedule *schedule, size_t host);
/* Whether nothing but schedule_confirm() keeps the next host from starting. */
bool schedule_needs_confirming(const struct schedule *schedule, int64_t now_ms);
void schedule_confirm(struct schedule *schedule);
/* Adopts each limit that is stricter than the present one. */
void schedule_tighten(struct schedule *schedule, size_t window, size_t max_fail);
/* Only for a request that changes nothing. Returns whether the window was narrower. */
bool schedule_widen(struct schedule *schedule, size_t window);
void schedule_halt(struct schedule *schedule);
/* No host is active, and none will start. Those still waiting are skipped. */
bool schedule_over(const struct schedule *schedule);

/* A share of `total` hosts, rounded the cautious way for a limit and for a requirement. */
size_t share_at_most(struct share share, size_t total);
size_t share_at_least(struct share share, size_t total);
/* Like share_at_most(), but never 0. */
size_t share_width(struct share share, size_t total);
