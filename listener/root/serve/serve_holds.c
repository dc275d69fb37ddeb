/* hold and release. */
#include <string.h>

#include "common/protocol/wire.h"
#include "listener/root/serve/hold.h"
#include "listener/root/serve/lookup.h"
#include "listener/root/serve/queue.h"
#include "listener/root/serve/result.h"
#include "listener/root/serve/warden.h"

static bool set_expiry(const struct call *call, struct job *job)
{
    return job_note(job, job_expiry_line(wire_number(call->request, "for_ms", 0)), true);
}

static void renew(struct call *call)
{
    if (wire_flag(call->request, "dry_run")) {
        call_answer(call, result_new(OUTCOME_OK));
    } else if (!set_expiry(call, hold_job())) {
        call_answer(call, result_line(OUTCOME_BUSY, "there is no room to record the renewal"));
    } else {
        call_audit(call);
        hold_follow(call, call_waits(call->request, true));
        queue_advance();
    }
}

static void take(struct call *call)
{
    struct job *job =
        job_new(&call->job, call->caller,
                json_pack("{ss sO ss}", "action", JOB_HOLD_ACTION, "reason",
                          json_object_get(call->request, "reason"), "rule", call->verdict.rule));
    bool created = call_audit(call) && job_create(job);
    if (!created || !set_expiry(call, job)) {
        if (created)
            job_erase(job);
        job_free(job);
        call_answer(call, result_line(OUTCOME_BUSY, "there is no room to record the hold"));
        return;
    }
    hold_install(job);
    hold_follow(call, call_waits(call->request, true));
    queue_advance();
}

static json_t *refuse_id(const struct call *call)
{
    struct lookup known = lookup_job(&call->job);
    lookup_done(&known);
    if (known.found != JOB_MISSING || wire_flag(call->request, "renew"))
        return result_line(OUTCOME_FAILED, "this hold has ended, or is not yours");
    return lookup_refuse_id(&call->job);
}

void serve_hold(struct call *call)
{
    if (!call_permit_named(call, JOB_HOLD_ACTION))
        return;
    if (hold_is_in_force() && jobid_equal(&hold_job()->id, &call->job) &&
        job_is_from(hold_job(), call->caller)) {
        renew(call);
        return;
    }
    json_t *refusal = refuse_id(call);
    if (refusal)
        call_answer(call, refusal);
    else if (!call_matches(call))
        return;
    else if (hold_job())
        call_answer(call, hold_refusal());
    else if (warden_config()->left_out.count)
        call_answer(call, warden_doubt_locks());
    else if (wire_flag(call->request, "dry_run"))
        call_answer(call, result_line(OUTCOME_OK, "would be held"));
    else
        take(call);
}

static bool is_listed(const json_t *ids)
{
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (strcmp(json_string_value(json_array_get(ids, i)), hold_job()->id.text) == 0)
            return true;
    return false;
}

void serve_release(struct call *call)
{
    bool force = wire_flag(call->request, "force");
    bool own = hold_job() && job_is_from(hold_job(), call->caller);
    bool needs_any =
        (force && hold_job() && !own) ||
        policy_may(warden_policy(), call->caller, "release-any", false, NULL, NULL).allowed;
    if (!call_permit_named(call, needs_any ? "release-any" : JOB_HOLD_ACTION) ||
        !call_matches(call))
        return;
    if (!hold_job())
        call_answer(call, result_line(OUTCOME_OK, "not held"));
    else if (!force && !(own && is_listed(json_object_get(call->request, "holds"))))
        call_answer(call, hold_refusal());
    else if (wire_flag(call->request, "dry_run"))
        call_answer(call, result_line(OUTCOME_OK, "would be released"));
    else
        hold_release(call);
}
