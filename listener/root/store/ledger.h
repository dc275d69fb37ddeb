/* Counts and last times, kept across restarts on a best effort. No promise rests on them. */
#pragma once

#include "listener/root/jobs/job.h"
#include "listener/root/store/places.h"
#include "listener/root/system/worker.h"

struct last_run {
    enum outcome outcome;
    struct jobid job; /* empty for a run that Puppet started */
    int64_t ended_at; /* 0 when there has been none */
};

struct action_counts {
    char *action;
    int64_t started_at;
    int64_t runs[OUTCOME_COUNT];
};

/* Start from {0}. Whoever changes a member sets `changed`. */
struct ledger {
    struct action_counts *actions;
    size_t action_count;
    int64_t refusals[OUTCOME_COUNT];
    struct last_run last_run; /* that converged the node, or tried to */
    int64_t last_success_at;
    int64_t rehearsed_at; /* the end of the last --noop run, which overwrote Puppet's summary */
    bool changed;
};

/* Blocks. */
void ledger_load(struct ledger *ledger, const struct places *places);
/* Has the worker write it, if it has changed. */
void ledger_save(struct ledger *ledger, const struct places *places, struct worker *worker);
void ledger_free(struct ledger *ledger);

/* Never NULL. */
const struct action_counts *ledger_action(const struct ledger *ledger, const char *action);
void ledger_count_refusal(struct ledger *ledger, enum outcome outcome);
void ledger_note_start(struct ledger *ledger, const char *action);
void ledger_count_run(struct ledger *ledger, const struct job *job, const struct result *result);
/* Remembers a run that Puppet started, whose summary a noop run may overwrite. */
void ledger_note_puppets_run(struct ledger *ledger, struct last_run puppets);
/* The last convergence: ours, or the one that Puppet's summary tells of. */
struct last_run ledger_last_run(const struct ledger *ledger, struct last_run puppets);
