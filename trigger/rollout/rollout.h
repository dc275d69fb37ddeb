/*
 * A roll-out: one job, started on many hosts at a pace. It is a plain value that a command builds,
 * and rollout_run() knows nothing of the command line.
 */
#pragma once

#include "trigger/history/record.h"
#include "trigger/output/report.h"
#include "trigger/rollout/pacing.h"
#include "trigger/rollout/review.h"
#include "trigger/rollout/steps.h"

/* How many convergence runs go at once by default, which a Puppet server can bear. */
#define ROLLOUT_RUN_WINDOW 10

/* Who starts a job, and where it is recorded. All is borrowed. */
struct recording {
    const char *command; /* "run", "retry" and so on */
    const char *state_dir;
    int64_t keep_for_ms;
    struct jobid preview;           /* the job that this one applies; or empty */
    const char *directory;          /* in which its hooks run; NULL for the present one */
    const char *file;               /* for push-crl */
    const struct record_seed *seed; /* NULL unless a record is replaced */
};

/* What a job had done before it was resumed. The arrays have an item for each host. */
struct resumption {
    size_t succeeded;       /* in the whole job, which counts towards its canary and quorum */
    const bool *ended;      /* the job is not to be started or followed there */
    struct answer *answers; /* of those hosts; their output is taken */
    const bool *on_record;  /* the answer is in the seed of the record already */
    const struct hosts *recorded_hosts; /* the fleet's, and then the rest of the job's */
};

/* It owns `request`, `check`, `pacing` and `review`, and borrows the rest. */
struct rollout {
    const struct fleet *fleet;
    struct request request; /* a `start`; it names its job, unless it is a dry run */
    struct pacing pacing;
    struct request check; /* what --check stands for; without an action if there is none */
    size_t slots_taken;   /* of its window, by a job that it retries */
    int64_t timeout_ms;   /* how long to wait for each host; 0 for the default */
    bool insist;          /* go ahead even if the action's own pace cannot be kept */
    bool nested;          /* started from within a run, which must not wait for a queued job */
    bool detach;          /* leave the terminal once the job is on record; see background.h */
    const struct rlimit *descriptors;    /* the limit that hooks get; may be NULL */
    const enum entry_point *entries;     /* for each host; NULL if all are new */
    const struct resumption *resumption; /* NULL for a new job */
    struct recording recording;
    struct review *review; /* what the recording's preview found; NULL without one */
    struct report *report; /* told of each host as it goes; may be NULL */
};

enum rollout_end {
    ROLLOUT_UNRECORDED, /* the record could not be made, and nothing was sent */
    ROLLOUT_WITHDRAWN,  /* the action's pace could not be kept, and the job began nowhere */
    ROLLOUT_FINISHED,
};

struct rollout_results {
    enum rollout_end end;
    enum outcome *outcomes; /* one for each host; the caller frees it */
};

/* How many hosts go at once, unless the action asks for fewer. */
size_t rollout_window(const struct rollout *rollout);
/* What --allow-down comes to. */
size_t rollout_allowed_down(const struct pacing *pacing, size_t total);
/* Gives each host exactly one outcome, even after a signal. ROLLOUT_UNRECORDED sets `error`. */
struct rollout_results rollout_run(const struct rollout *rollout, struct error *error);
void rollout_free(struct rollout *rollout);

/* Writes the record of a job, and prunes old ones. */
struct record *recording_begin(const struct recording *recording, const struct hosts *hosts,
                               const struct request *request, const struct pacing *pacing,
                               bool with_command, struct error *error);
