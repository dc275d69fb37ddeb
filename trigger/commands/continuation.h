/*
 * What `retry` and `resume` share: the earlier job's request, pace, conditions and gates bind the
 * roll-out that continues it. What only the nodes say of the request is confirmed first, and a gate
 * is never taken from them.
 */
#pragma once

#include "trigger/commands/revisit.h"

/* Refuses a job that cannot be continued at all, and otherwise gathers what became of it. */
bool continuation_begin(struct revisit *revisit, struct error *error);
/*
 * Fills in the roll-out, for a job of `total` hosts. What the command line gave it stays. `chosen`
 * says on which of the tool's hosts the job is to start.
 */
bool continuation_inherit(const struct revisit *revisit, struct rollout *rollout, size_t total,
                          const bool *chosen, struct error *error);
/* Says what is about to happen on those hosts, and asks whatever must be asked. */
bool continuation_confirm(const struct revisit *revisit, struct rollout *rollout,
                          const bool *chosen, struct error *error);
/* Runs it on the tool's hosts, and returns the exit status. */
int continuation_run(const struct revisit *revisit, struct rollout *rollout);
/* Copies of the tool's hosts that are chosen. The caller frees them. */
struct hosts continuation_hosts(const struct revisit *revisit, const bool *chosen);
