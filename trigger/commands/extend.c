/*
 * hold --extend. Each node is asked which hold it has, and that one is renewed under its own id,
 * so there is no gap. What a node says of its hold goes back to that node alone.
 */
#include "trigger/commands/extend.h"

#include <stdlib.h>
#include <strings.h>

#include "common/protocol/wire.h"
#include "trigger/job/request.h"
#include "trigger/job/sweep.h"
#include "trigger/signals.h"

struct renewal {
    struct jobid job;
    json_t *request;
};

struct extension {
    struct tool *tool;
    int64_t for_ms;
    struct report *report;
    /* One for each host: */
    struct renewal *renewals;
    bool *settled; /* by its status alone */
};

static json_t *renewal_request(const struct extension *extension, const json_t *hold)
{
    json_t *request = request_new("hold", &extension->tool->options);
    json_object_del(request, "where");
    if (!wire_text(request, "reason"))
        wire_set_text(request, "reason", wire_text(hold, "reason"));
    wire_set_text(request, "job", wire_text(hold, "job"));
    wire_set_number(request, "for_ms", extension->for_ms);
    json_object_set_new(request, "renew", json_true());
    json_object_set_new(request, "wait", json_false());
    return request;
}

/* Prepares the host's renewal, or else puts into `result` why there is none. */
static void judge_status(struct extension *extension, struct renewal *renewal,
                         struct result *result)
{
    json_t *hold = json_object_get(result->info, "hold");
    const char *holder = wire_text(hold, "caller");
    const char *reason = wire_text(hold, "reason");
    int64_t left_ms = wire_number(hold, "left_ms", 0);
    if (!holder || !reason || !jobid_parse(wire_text(hold, "job"), &renewal->job)) {
        result_set(result, OUTCOME_FAILED, "there is no hold to extend");
    } else if (!extend_is_own(extension->tool, hold)) {
        result_set(result, OUTCOME_HELD, "by %s: %s", holder, reason);
        json_decref(result->hold);
        result->hold = json_incref(hold);
    } else if (left_ms > extension->for_ms) {
        /* A command that runs under the hold counts on the time that it was promised. */
        result_set(result, OUTCOME_OK, "already held for more than %s",
                   units_span(extension->for_ms).text);
    } else {
        renewal->request = renewal_request(extension, hold);
    }
}

static void on_status(void *context, size_t host, struct result *result)
{
    struct extension *extension = context;
    if (result->outcome == OUTCOME_OK)
        judge_status(extension, &extension->renewals[host], result);
    extension->settled[host] = !extension->renewals[host].request;
    json_decref(result->info);
    result->info = NULL;
    if (extension->settled[host])
        report_result(extension->report, host, result);
}

static void adjust(void *context, size_t host, struct talk_plan *plan)
{
    const struct extension *extension = context;
    plan->request = extension->renewals[host].request;
    plan->job = &extension->renewals[host].job;
}

static void on_renewed(void *context, UNUSED size_t host, struct result *result)
{
    const struct extension *extension = context;
    bool dry_run = option_given(&extension->tool->options, FLAG_DRY_RUN);
    if (result->outcome == OUTCOME_OK || result->outcome == OUTCOME_STARTED)
        result_set(result, result->outcome, "%sheld for %s from now", dry_run ? "would be " : "",
                   units_span(extension->for_ms).text);
}

bool extend_is_own(struct tool *tool, const json_t *hold)
{
    const char *holder = wire_text(hold, "caller");
    return holder && strcasecmp(holder, net_identity(tool->net)->name) == 0;
}

int extend_holds(struct tool *tool, int64_t for_ms)
{
    struct error error;
    struct extension extension = {tool, .for_ms = for_ms};
    json_t *question = request_new("status", &tool->options);
    json_object_del(question, "dry_run");
    if (!request_check(question, &error) ||
        !(extension.report = report_new(tool, &(struct report_plan){0}, &error))) {
        json_decref(question);
        return tool_refuse(&error);
    }
    extension.renewals = xcalloc(tool->hosts.count, sizeof *extension.renewals);
    extension.settled = xcalloc(tool->hosts.count, sizeof *extension.settled);
    struct sweep sweep = sweep_new(tool, question);
    sweep.on_result = on_status;
    sweep.context = &extension;
    sweep_run(&sweep);

    for (size_t host = 0; signals_first() && host < tool->hosts.count; host++) {
        struct result skipped = {0};
        result_set(&skipped, OUTCOME_SKIPPED, "rouse was interrupted");
        if (!extension.settled[host])
            report_result(extension.report, host, &skipped);
        extension.settled[host] = true;
        result_free(&skipped);
    }
    sweep.left_out = extension.settled;
    sweep.report = extension.report;
    sweep.adjust = adjust;
    sweep.on_result = on_renewed;
    sweep_run(&sweep);

    for (size_t host = 0; host < tool->hosts.count; host++)
        json_decref(extension.renewals[host].request);
    free(extension.renewals);
    free(extension.settled);
    json_decref(question);
    return report_finish(extension.report);
}
