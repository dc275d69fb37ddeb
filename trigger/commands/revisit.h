/*
 * What became of a job that was started earlier, from its record and from the nodes: all of `show`
 * and `cancel`, and the first half of `apply`, `retry` and `resume`. A node that cannot be asked
 * leaves its host open.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "trigger/cli/tool.h"
#include "trigger/history/past.h"
#include "trigger/history/record.h"
#include "trigger/output/report.h"
#include "trigger/rollout/terms.h"

enum purpose {
    PURPOSE_SHOW,
    PURPOSE_CANCEL,
    PURPOSE_REVIEW, /* the events of a preview */
    PURPOSE_RETRY,
    PURPOSE_RESUME,
};

/* What was learnt of the job on one host. */
enum presence {
    FOUND_NOTHING,   /* the node was not asked, or did not say; anyone may have taken it up there */
    FOUND_ON_RECORD, /* the record has the last word */
    FOUND_MISSING,   /* it has not arrived, and still could */
    FOUND_SETTLED,   /* it has not arrived, and can never start */
    FOUND_JOB,       /* the node has it, and said what the request was. So do the next two */
    FOUND_BEFORE_GATES, /* its --check or --after is still to come */
    FOUND_GATE_FAILED,
};

/* Set the first two members, and zero the rest. */
struct revisit {
    struct tool *tool;
    enum purpose purpose;
    bool follows; /* until --timeout has run out */
    struct jobid job;
    struct past past;      /* without hosts if there is no record */
    struct record *record; /* only once the job's own process is gone */
    /* One for each host of the tool: */
    size_t *places; /* its number in the record, or PAST_NOWHERE */
    bool *left_out;
    enum presence *presences;
    enum outcome *outcomes;
    struct answer *answers; /* only for PURPOSE_RESUME */

    struct terms terms; /* the strictest that the record or any node has */
    bool settles;
    struct request request; /* as the nodes describe it; without an action if none did */
    bool disputed;          /* they describe it differently */

    struct review *findings; /* for PURPOSE_REVIEW, while they are gathered */
    struct review *review;   /* of the preview that this job applied, once a node is asked */
    bool has_unreviewed;     /* a node's answer showed a change that the preview did not list */
};

/* The job that the first word names. Unless `looking`, a `last` that was no job is refused. */
bool revisit_find_job(const struct tool *tool, bool looking, struct jobid *job,
                      struct error *error);
/* Finds the job and its hosts on the command line, and connects the tool. End it either way. */
bool revisit_begin(struct revisit *revisit, struct error *error);
bool revisit_has_record(const struct revisit *revisit);
bool revisit_is_hold(const struct revisit *revisit);
bool revisit_is_push(const struct revisit *revisit);
/* Gives every host its outcome. For a retry or a resume it only asks. `report` may be NULL. */
void revisit_gather(struct revisit *revisit, struct report *report);
/* The same for PURPOSE_REVIEW. The caller frees the review. */
struct review *revisit_gather_review(struct revisit *revisit);
/* What that preview found on the hosts that the tool has now. The caller frees it. */
struct review *revisit_review(struct tool *tool, const struct jobid *preview);
/* After revisit_gather(), waits for the hosts on which the job is running. */
void revisit_await_running(struct revisit *revisit);
/* After revisit_gather(), keeps the job from ever starting on the `chosen` hosts that lack it. */
void revisit_settle(struct revisit *revisit, const bool *chosen);
/* After revisit_gather(), counts the outcomes on all of the job's hosts, and returns the sum. */
size_t revisit_count(const struct revisit *revisit, size_t counts[OUTCOME_COUNT]);
void revisit_end(struct revisit *revisit);
