/* Runs the queue: carries out its orders with the store and the keepers, and passes on its news. */
#pragma once

#include "listener/root/engine/probe.h"
#include "listener/root/fronts/fronts.h"
#include "listener/root/keeper/supervisor.h"
#include "listener/root/serve/follow.h"
#include "listener/root/serve/pruning.h"
#include "listener/root/store/audit.h"
#include "listener/root/store/ledger.h"
#include "listener/root/store/reader.h"
#include "listener/root/store/writer.h"

/* What it borrows. */
struct scheduler_setup {
    struct event_base *loop;
    struct config *const *config; /* whichever is in force */
    const struct places *places;
    struct fronts *fronts;
    struct audit *audit;
    struct ledger *ledger;
    struct event *activity; /* it is triggered when something has happened */

    /* `sighting` is set meanwhile, unless it is out of date. `probe` counts from 1. */
    void (*on_sighting)(void *context, uint64_t probe);
    /* The job has left the queue. This must not call the queue. */
    void (*on_ended)(void *context, const struct job *job);
    void *context;
};

struct scheduler {
    struct scheduler_setup setup;
    struct queue queue;
    struct writer *writer;
    struct reader *reader;
    struct followers *followers;
    struct supervisor supervisor;
    struct pruning pruning;
    char *places_text;
    bool is_unsure;          /* of what is open, until recovery has read it all */
    struct strlist taken_up; /* meanwhile, the ids that recovery must leave alone */

    struct event *advance_timer;
    int64_t advance_due_ms; /* 0 when that is not set */

    struct probe *probe;
    struct event *probe_event;
    bool wants_probe;
    uint64_t probes_begun;
    const struct sighting *sighting;
};

struct scheduler *scheduler_new(const struct scheduler_setup *setup);
/* Blocks until what was ordered is written, or the disk has stalled. Runs and holds live on. */
void scheduler_free(struct scheduler *scheduler);

/* Like queue_add(), for a job whose audit line was the last to be added. */
void scheduler_add(struct scheduler *scheduler, struct job *job);
void scheduler_advance(struct scheduler *scheduler);
/* Has the locks probed. Returns the number of the first probe that begins after now. */
uint64_t scheduler_probe(struct scheduler *scheduler);
void scheduler_prune_if_due(struct scheduler *scheduler);
