/*
 * A roll-out: one job, started on many hosts at a pace. It is a plain value that a command builds,
 * and rollout_run() knows nothing of the command line.
 */
#pragma once

#include "trigger/history/record.h"
#include "trigger/output/report.h"
#include "trigger/rollout/pacing.h"
#include "trigger/rollout/review.h"

/* How many convergence runs go at once by default, which a Puppet server can bear. */
#define ROLLOUT_RUN_WINDOW 10

/* Who starts a job, and where it is recorded. All is borrowed. */
struct recording {
    const char *command; /* "run", "retry" and so on */
    const char *state_dir;
    int64_t keep_for_ms;
    struct jobid preview; /* the job that this one applies; or empty */
};

/* It owns `request`, `pacing` and `review`, and borrows the rest. */
struct rollout {
    const struct fleet *fleet;
    struct request request; /* a `start`; it names its job, unless it is a dry run */
    struct pacing pacing;
    int64_t timeout_ms; /* how long to wait for each host; 0 for the default */
    bool insist;        /* go ahead even if the action's own pace cannot be kept */
    bool nested;        /* started from within a run, which must not wait for a queued job */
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
/* Gives each host exactly one outcome, even after a signal. ROLLOUT_UNRECORDED sets `error`. */
struct rollout_results rollout_run(const struct rollout *rollout, struct error *error);
void rollout_free(struct rollout *rollout);

/* Writes the record of a new job, and prunes old ones. */
struct record *recording_begin(const struct recording *recording, const struct hosts *hosts,
                               const struct request *request, const struct pacing *pacing,
                               bool with_command, struct error *error);
