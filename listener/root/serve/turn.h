/* Whether it is a waiting job's turn, and if not, what stands in its way. */
#pragma once

#include "listener/root/config/action.h"
#include "listener/root/store/job.h"

/* One walk along the queue. Start from {0}. */
struct round {
    int64_t next_ms; /* when to look again, on the steady clock; 0 if an event will tell */
    /* Actions found locked out. A lock that frees in mid-walk must not let a later job go first. */
    json_t *locked;
};
void round_free(struct round *round);

/* With neither set, the job can start. */
struct turn {
    json_t *refusal;
    char waiting_for[JOB_WAITING_SIZE];
};
/* `action` is NULL if it has left the configuration. */
struct turn turn_of(struct job *job, const struct action *action, struct round *round);
/* For a dry run: the `held` that would stand in the job's way after `delay_ms`, or NULL. */
json_t *turn_foresee(const struct job *job, const struct action *action, int64_t delay_ms);
