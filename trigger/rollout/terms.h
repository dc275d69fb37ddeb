/*
 * The terms of a job: its pace in absolute numbers, and its conditions. They go to the nodes with
 * the request, and bind whoever continues the job. What nodes report is distrusted, so reports are
 * merged into the strictest, and of a gate they say only that there was one.
 */
#pragma once

#include "common/protocol/request.h"
#include "trigger/rollout/pacing.h"

enum term {
    TERM_HOSTS, /* how many targets the job had */
    TERM_PARALLEL,
    TERM_BATCH,
    TERM_BATCH_WAIT_MS,
    TERM_CANARY,
    TERM_MAX_FAIL,
    TERM_QUORUM,
    TERM_WAIT_BACK,
    TERM_DELAY_MS,
    TERM_SPLAY_MS,
    TERM_BEFORE,
    TERM_AFTER,
    TERM_CHECK,
    TERM_CONFIRM,
    TERM_COUNT,
};

/* When a job starts, counted from its id's time. A job that has either is not waited for. */
struct timing {
    int64_t delay_ms;
    int64_t splay_ms;
};

/* Start from {0}. */
struct terms {
    struct maybe_number values[TERM_COUNT];
    struct timing soonest; /* the least of each that was reported; `values` has the most */
    struct strlist where;
    struct jobid preview; /* that the job applies; or empty */
    bool reported;        /* a pace was merged into it */
    bool unreadable;      /* a part of a report was not understood, and may have been a limit */
};

/* The `pace` of a request for `total` hosts, `window` at a time. The caller frees it. */
struct strmap terms_describe(const struct pacing *pacing, const struct request *request,
                             const struct jobid *preview, size_t window, size_t total);
/* Adds one report, in which either part may be empty. */
void terms_merge(struct terms *terms, const struct strmap *pace, const struct strlist *where);
/*
 * Makes each setting at least as strict as the terms, unless it is from the command line. `window`
 * is what applies when nothing sets one. Gates are left to the caller.
 */
void terms_impose(const struct terms *terms, struct pacing *pacing, size_t window, size_t total);
/* As one `pace` gives it. */
struct timing terms_timing_in(const struct strmap *pace);
/*
 * The timing of a job of this age. Without a wait the window holds nobody back, so neither answer
 * is the stricter one, and this is false if the reports disagree on whether there is to be one.
 */
bool terms_agree_on_timing(const struct terms *terms, int64_t age_ms, struct timing *timing);
bool terms_have_gate(const struct terms *terms, enum pacing_key gate);
void terms_free(struct terms *terms);
