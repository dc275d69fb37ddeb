/* The node's one hold: a job whose keeper keeps convergence runs out until it ends. */
#pragma once

#include "listener/root/serve/call.h"
#include "listener/root/store/job.h"

/* NULL when there is none. */
struct job *hold_job(void);
/* Whether there is one that has neither expired nor been released. */
bool hold_is_in_force(void);
/* For when there is one. */
int64_t hold_left_ms(void);
/* Whether the runs that were under way have ended, and others are kept out. */
bool hold_is_quiet(void);
/* Whether there is a hold that this job does not carry. */
bool hold_bars(const struct job *job);
/* A new "held" result that says by whom and why. */
json_t *hold_refusal(void);
/* A new {job, caller, reason, left_ms}. */
json_t *hold_describe(void);

/* Takes over a job that is on record, with its expiry. Call queue_advance() afterwards. */
void hold_install(struct job *job);
/* Both take over the call. */
void hold_follow(struct call *call, bool wait);
void hold_release(struct call *call);

/* For the queue. */
void hold_advance(void);
void hold_recover(struct job *job);
void hold_clear_leftovers(void);
void hold_close(void);
