/*
 * hold --extend. Each node is asked which hold it has, and that one is renewed under its own id,
 * so there is no gap. What a node says of its hold goes back to that node alone.
 */
#include <stdlib.h>
#include <strings.h>

#include "trigger/history/history.h"
#include "trigger/hold/hold.h"
#include "trigger/process/console.h"
#include "trigger/process/status.h"
#include "trigger/rollout/fanout.h"

struct extension {
    const struct hold_plan *plan;
    struct report *report;
    /* One for each host: */
    struct request *renewals;
    bool *settled; /* by its status alone */
};

bool hold_is_own(const struct fleet *fleet, const struct hold_info *hold)
{
    return hold && hold->caller && strcasecmp(hold->caller, net_identity(fleet->net)->name) == 0;
}

/* Prepares the host's renewal, or else puts into `result` why there is none. */
static bool prepare_renewal(const struct hold_plan *plan, struct request *renewal,
                            struct result *result)
{
    const struct request *asked = &plan->request;
    struct hold_info *hold = result->info ? result->info->hold : NULL;
    struct jobid job;
    if (!hold || !hold->caller || !hold->reason || !jobid_parse(hold->job.text, &job)) {
        result_set(result, OUTCOME_FAILED, "there is no hold to extend");
    } else if (!hold_is_own(plan->fleet, hold)) {
        result_set(result, OUTCOME_HELD, "by %s: %s", hold->caller, hold->reason);
        result->info->hold = result->hold;
        result->hold = hold;
    } else if (hold->left_ms > asked->for_ms) {
        /* A command that runs under the hold counts on the time that it was promised. */
        result_set(result, OUTCOME_OK, "already held for more than %s",
                   units_span(asked->for_ms).text);
    } else {
        *renewal = (struct request){
            OP_HOLD,
            .reason = xstrdup(asked->reason ? asked->reason : hold->reason),
            .dry_run = asked->dry_run,
            .job = job,
            .wait = MAYBE_FALSE,
            .for_ms = asked->for_ms,
            .renew = true,
        };
    }
    return renewal->renew;
}

static void on_status(void *context, size_t host, struct answer *answer)
{
    struct extension *extension = context;
    struct result *result = &answer->result;
    extension->settled[host] =
        result->outcome != OUTCOME_OK ||
        !prepare_renewal(extension->plan, &extension->renewals[host], result);
    /* The admin did not ask for the node's status. */
    result_free(&(struct result){.info = result->info});
    result->info = NULL;
    if (extension->settled[host])
        report_answer(extension->report, host, answer);
}

static void adjust(void *context, size_t host, struct exchange_plan *plan)
{
    const struct extension *extension = context;
    plan->request = &extension->renewals[host];
    plan->job = &extension->renewals[host].job;
}

static void on_renewed(void *context, size_t host, struct answer *answer)
{
    const struct extension *extension = context;
    const struct request *asked = &extension->plan->request;
    struct result *result = &answer->result;
    if (!asked->dry_run)
        history_touch(extension->plan->recording.state_dir, extension->renewals[host].job.text);
    if (result->outcome == OUTCOME_OK || result->outcome == OUTCOME_STARTED)
        result_set(result, result->outcome, "%sheld for %s from now",
                   asked->dry_run ? "would be " : "", units_span(asked->for_ms).text);
}

int hold_extend(const struct hold_plan *plan)
{
    size_t total = plan->fleet->hosts.count;
    struct error error;
    struct extension extension = {
        plan, .report = report_new(plan->fleet, &plan->style, &(struct report_plan){0}, &error)};
    if (!extension.report) {
        console_note("%s", error.text);
        return STATUS_NOTHING_SENT;
    }
    extension.renewals = xcalloc(total, sizeof *extension.renewals);
    extension.settled = xcalloc(total, sizeof *extension.settled);
    struct request question = {OP_STATUS, .reason = plan->request.reason,
                               .where = plan->request.where};
    struct fanout fanout = fanout_new(plan->fleet, &question, plan->window, plan->timeout_ms);
    fanout.on_answer = on_status;
    fanout.context = &extension;
    fanout_run(&fanout);

    fanout.follows_up = true;
    fanout.left_out = extension.settled;
    fanout.report = extension.report;
    fanout.adjust = adjust;
    fanout.on_answer = on_renewed;
    fanout_run(&fanout);

    for (size_t host = 0; host < total; host++)
        request_free(&extension.renewals[host]);
    free(extension.renewals);
    free(extension.settled);
    return report_finish(extension.report);
}
