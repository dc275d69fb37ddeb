/* One request to many hosts: it joins the policy to the talks, the record and the report. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "trigger/job/pace.h"
#include "trigger/job/record.h"
#include "trigger/job/talk.h"
#include "trigger/report/report.h"
#include "trigger/tool.h"

/* The window of all but convergence runs. Each open call costs some 50 KiB. */
#define SWEEP_WIDE 256

/* Every pointer but `tool` may be NULL. */
struct sweep {
    struct tool *tool; /* connected */
    struct talk_plan plan;
    struct pace_rules rules;
    /* Which limits an action's own pace may tighten, with plan.ask_pace. */
    bool adopt_window;
    bool adopt_max_fail;
    bool keep_pace;       /* stop if the action's own window cannot be kept, for want of waiting */
    const bool *left_out; /* for each host */
    struct record *record;
    struct report *report;

    void (*adjust)(void *context, size_t host, struct talk_plan *plan);
    void (*on_accepted)(void *context, size_t host, const json_t *line);
    /* Comes before the record and the report, and may change the result. */
    void (*on_result)(void *context, size_t host, struct result *result);
    void *context;
};

/* A sweep of `request` with no pacing but --parallel, and the wait of --timeout. */
struct sweep sweep_new(struct tool *tool, json_t *request);
/*
 * Gives each host that is not left out exactly one result, even after a signal. Returns false,
 * having said why, if `keep_pace` stopped it before the job can have begun anywhere.
 */
bool sweep_run(const struct sweep *sweep);
