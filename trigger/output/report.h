/* Shows a job as it goes and when it ends, as the flags for output ask. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/protocol/jobid.h"
#include "trigger/net/answer.h"
#include "trigger/net/exchange.h"
#include "trigger/output/views.h"

/* How the admin wants things shown. All is borrowed. */
struct report_style {
    bool json;
    bool stream;
    bool by_host;
    bool detailed_exit;
    struct strlist files;       /* of --report */
    const char *outdir;         /* may be NULL */
    const char *invocation;     /* how to call rouse again with the same configuration */
    struct strlist inventories; /* those named with -i, for the advice to retry */
    struct strlist facts;       /* the columns of view_chosen_facts */
};

struct report_plan {
    const struct jobid *job; /* may be NULL */
    bool recorded;           /* so `retry` and `show` need no targets */
    bool repeatable;         /* it is one that `retry` takes */
    bool idempotent;     /* so `retry` takes open hosts as well, and there is nothing to follow */
    bool detached;       /* the terminal is about to be left */
    size_t allowed_down; /* this many unreachable hosts do not spoil the exit status */
    bool off_stdout;     /* which belongs to a command of the admin's */
    int64_t began_at_ms; /* for a report that is made afterwards, and so shows no progress */
    const struct view *view; /* for a result's `info`; may be NULL */
};

struct report;

/* Fails only for an --outdir or a --report that cannot be used. */
struct report *report_new(const struct fleet *fleet, const struct report_style *style,
                          const struct report_plan *plan, struct error *error);
/* Gives the job's id, once it is on record. */
void report_started(const struct report *report, bool waits);
void report_active(struct report *report, size_t host, bool active);
/* What a host waits for, in the node's words, or NULL. */
void report_waiting(struct report *report, const char *message);
void report_paused(struct report *report, int64_t until_ms);
/* After a first Ctrl-C: says what is still waited for, and what can be done about it. */
void report_interrupted(const struct report *report, size_t active);
/* Shows how it has gone so far, and asks whether this many more hosts are to start. */
bool report_confirm(struct report *report, size_t next);
/* The hosts that are skipped from now on are for `resume`. */
void report_resumable(struct report *report);
void report_output(struct report *report, size_t host, enum output_stream stream, const char *bytes,
                   size_t length);
/* Once for each host. It may take the answer's output. */
void report_answer(struct report *report, size_t host, struct answer *answer);
/* Prints what is left and the summary, frees the report, and returns the exit status. */
int report_finish(struct report *report);
/* For a job that was refused after all. It prints only what must close a JSON stream, and frees. */
void report_withdraw(struct report *report);
/* Frees it and prints nothing. */
void report_discard(struct report *report);
