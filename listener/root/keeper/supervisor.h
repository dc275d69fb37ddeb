/* The warden's side of keepers: forks them, adopts an earlier warden's, and sees them end. */
#pragma once

#include "listener/root/config/config.h"
#include "listener/root/jobs/queue.h"
#include "listener/root/store/run_file.h"
#include "listener/root/system/worker.h"

struct supervisor {
    struct event_base *loop;
    const struct places *places;
    struct worker *reader;
    struct config *const *config; /* whichever is in force */

    void (*on_output)(void *context, struct run *run);
    void (*on_quiet)(void *context, struct run *run);
    /* As for queue_run_ended(). `size` is that of the run's record. */
    void (*on_end)(void *context, struct run *run, const struct result *result, off_t size);
    void *context;
};

/* Takes over the record of a run that is yet to be launched. */
void supervisor_attach(struct supervisor *supervisor, struct run *run, const struct run_file *file);
/* False if the node is out of processes or descriptors. */
bool supervisor_launch(struct run *run, const struct job *job, bool under_hold);
/* Watches a run whose keeper is not our child, and may be dead. */
void supervisor_adopt(struct supervisor *supervisor, struct run *run);
void supervisor_cancel(struct run *run);
/* Whether its record may have output in it. */
bool supervisor_saw_output(const struct run *run);
/* All the output of a run that has ended, if its keeper sent that along; or NULL. */
const struct run_copy *supervisor_copy(const struct run *run);
/* Stops watching. The keeper lives on. */
void supervisor_detach(struct run *run);
