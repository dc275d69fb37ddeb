/* One request to many hosts: joins the schedule, each host's steps, the record and the report. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "trigger/history/record.h"
#include "trigger/net/exchange.h"
#include "trigger/output/report.h"
#include "trigger/rollout/review.h"
#include "trigger/rollout/schedule.h"
#include "trigger/rollout/steps.h"

/* The window of all but convergence runs. Each connection costs some 50 KiB. */
#define FANOUT_WIDE 256
#define FANOUT_WIDEST 2048

/* Every pointer but `fleet` may be NULL. */
struct fanout {
    const struct fleet *fleet;
    struct exchange_plan plan;
    struct schedule_rules rules;
    /* Which limits an action's own pace may tighten, with plan.ask_pace. */
    bool adopt_window;
    bool adopt_max_fail;
    bool may_widen;       /* it changes nothing, and no window was asked for */
    bool keep_pace;       /* stop if the action's window cannot be kept without a wait */
    bool follows_up;      /* an earlier fanout, so a signal that stopped that one stops this too */
    const bool *left_out; /* for each host */
    const struct review *review; /* keeps hosts from running, and judges the others */
    int64_t keep_trying_ms;
    struct gates gates;
    const enum entry_point *entries; /* for each host; NULL if all are new */
    /* For a job that is resumed: for each host that is left out, what became of it there. */
    const enum outcome *earlier_outcomes;
    const char *halted_by; /* why it starts no host, and only follows those under way */
    struct record *record;
    struct report *report;

    void (*adjust)(void *context, size_t host, struct exchange_plan *plan);
    void (*on_accepted)(void *context, size_t host, const struct reply *reply);
    void (*on_log)(void *context, size_t host, const struct log_entry *entry);
    /* Comes before the record and the report, and may change the answer. */
    void (*on_answer)(void *context, size_t host, struct answer *answer);
    void *context;
};

/* One with no pacing but a window. It borrows `request`. A timeout of 0 is the default. */
struct fanout fanout_new(const struct fleet *fleet, const struct request *request, size_t window,
                         int64_t timeout_ms);
/*
 * Gives each host that is not left out exactly one answer, even after a signal. Returns false,
 * having said why, if `keep_pace` stopped it before the job can have begun anywhere.
 */
bool fanout_run(const struct fanout *fanout);
/* Passes an answer to `on_answer`, the record and the report: for a host that is left out. */
void fanout_deliver(const struct fanout *fanout, size_t host, struct answer *answer);
