/* Keeping convergence runs off a fleet: taking, extending and releasing a hold. */
#pragma once

#include <sys/resource.h>

#include "trigger/rollout/rollout.h"

/* All is borrowed. */
struct hold_plan {
    const struct fleet *fleet;
    struct request request; /* a `hold` without a job, or a `release` */
    struct pacing pacing;   /* of which the quorum counts */
    size_t window;
    int64_t timeout_ms;        /* how long to wait for quiet; 0 for the default */
    bool waits_for_rival;      /* and for another hold to end */
    char *const *argv;         /* the command to run under it, or NULL */
    bool keep_on_failure;      /* of that command */
    struct rlimit descriptors; /* that command's limit */
    struct recording recording;
    struct report_style style;
};

/* These report, and return the exit status. */
int hold_take(const struct hold_plan *plan);
/* Has the caller's own hold on each host last at least the request's `for_ms` more. */
int hold_extend(const struct hold_plan *plan);
/* Ends the holds that the request names, or else any on record here whose command has ended. */
int hold_release(const struct hold_plan *plan);

/* Whether a node's description of its hold, which may be NULL, names the caller as the holder. */
bool hold_is_own(const struct fleet *fleet, const struct hold_info *hold);
