/*
 * The node's one hold and its one disable: jobs whose keepers keep convergence runs out until they
 * end. Both can stand at once, and a `hold` below is either, or NULL where that is asked about.
 *
 * A hold stops every exclusive action but its holder's own. A disable stops only runs that would
 * change something, and stops them for everyone. It outlasts its caller's certificate and its own
 * keeper's failures, since nobody is there to renew it.
 */
#pragma once

#include "listener/root/jobs/queue.h"

/* The span of a disable that is to have no end. */
#define DISABLE_ENDLESS_MS (10 * REQUEST_DISABLE_MAX_MS)
#define HOLD_RENEWAL_UNRECORDED "there is no room to record the renewal"

/* Whether it was accepted, and has neither expired nor been released. */
bool hold_is_in_force(const struct queue *queue, const struct job *hold);
/* Whether, as well, the runs that were under way have ended and others are kept out. */
bool hold_is_quiet(const struct queue *queue, const struct job *hold);
/* Whether there is a hold or a disable. A job then shares the engine's lock with its keeper. */
bool holds_exist(const struct queue *queue);
/* Whether the hold and the disable are each absent or quiet. */
bool holds_are_settled(const struct queue *queue);
/* The hold or the disable that keeps this job from starting; or NULL. */
const struct job *hold_in_the_way(const struct queue *queue, const struct job *job, bool exclusive);

int64_t hold_left_ms(const struct queue *queue, const struct job *hold);
/* The caller frees what these three return. */
struct hold_info *hold_describe(const struct queue *queue);
struct disable_info *hold_describe_disable(const struct queue *queue);
/* A `held` that says by whom and why. */
struct result hold_refusal(const struct queue *queue, const struct job *hold);

void hold_renew(struct queue *queue, struct job *hold, struct moment expiry);
/* Takes over the result, which counts once the keeper has let go. Only the first call counts. */
void hold_end(struct queue *queue, struct job *hold, struct result result);
void hold_became_quiet(struct queue *queue, const struct run *run);
/* Removes the file that a keeper may have left to disable Puppet, unless it is still needed. */
void hold_clear_leftovers(struct queue *queue);
void hold_leftovers_cleared(struct queue *queue);

/* For queue.c. */
struct round;
void hold_install(struct queue *queue, struct job *hold);
void hold_restore(struct queue *queue, struct job *hold, bool released);
void hold_written(struct queue *queue, struct job *hold, enum write_status status);
/* It cannot be recorded or kept just now. Takes over the failure. */
void hold_fail(struct queue *queue, struct job *hold, struct result failure);
void hold_keeper_ended(struct queue *queue, struct job *hold, const struct result *failure);
void hold_check(struct queue *queue, struct job *hold, struct round *round);
void hold_start_keeper(struct queue *queue, struct job *hold, struct round *round);
