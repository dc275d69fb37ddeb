/* The node's one hold: a job whose keeper keeps convergence runs out until it ends. */
#pragma once

#include "listener/root/jobs/queue.h"

/* Whether there is one that was accepted, and has neither expired nor been released. */
bool hold_is_in_force(const struct queue *queue);
/* Whether, as well, the runs that were under way have ended and others are kept out. */
bool hold_is_quiet(const struct queue *queue);
/* Whether one is in force that this job does not pass. */
bool hold_keeps_out(const struct queue *queue, const struct job *job);

/* These are for when there is one. The caller frees what they return. */
int64_t hold_left_ms(const struct queue *queue);
struct hold_info *hold_describe(const struct queue *queue);
/* A `held` that says by whom and why. */
struct result hold_refusal(const struct queue *queue);

void hold_renew(struct queue *queue, struct moment expiry);
/* Takes over the result, which counts once the keeper has let go. Only the first call counts. */
void hold_end(struct queue *queue, struct result result);
void hold_became_quiet(struct queue *queue, const struct run *run);
/* Removes the disable file that a killed keeper may have left, unless a hold still needs it. */
void hold_clear_leftovers(struct queue *queue);
void hold_leftovers_cleared(struct queue *queue);

/* For queue.c. */
struct round;
void hold_restore(struct queue *queue, struct job *job, bool released);
void hold_written(struct queue *queue, enum write_status status);
void hold_keeper_ended(struct queue *queue, const struct result *failure);
void hold_check(struct queue *queue, struct round *round);
void hold_start_keeper(struct queue *queue, struct round *round);
