/* Shows a job as it goes and when it ends, as --json, --stream and --outdir ask. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/protocol/jobid.h"
#include "trigger/job/result.h"
#include "trigger/report/views.h"
#include "trigger/tool.h"

struct report_plan {
    const struct jobid *job; /* may be NULL */
    bool recorded;           /* so `retry` and `show` need no targets */
    bool repeatable;         /* it is one that `retry` takes */
    bool off_stdout;         /* which belongs to a command of the admin's */
    int64_t began_at_ms;     /* for a report that is made afterwards, and so shows no progress */
    const struct view *view; /* for a result's `info`; may be NULL */
};

struct report;

/* For the hosts of `tool`, which is connected. Fails only for an --outdir that cannot be used. */
struct report *report_new(struct tool *tool, const struct report_plan *plan, struct error *error);
void report_active(struct report *report, size_t host, bool active);
/* What a host waits for, in the node's words, or NULL. */
void report_waiting(struct report *report, const char *message);
void report_paused(struct report *report, int64_t until_ms);
void report_output(struct report *report, size_t host, enum channel stream, const char *bytes,
                   size_t length);
/* Once for each host. It may take the result's output. */
void report_result(struct report *report, size_t host, struct result *result);
/* Prints what is left and the summary, frees the report, and returns the exit status. */
int report_finish(struct report *report);
/* For a job that was refused after all. It prints only what must close a JSON stream, and frees. */
void report_withdraw(struct report *report);
/* Frees it and prints nothing. */
void report_discard(struct report *report);
