/* hold and release. */
#include "listener/root/jobs/hold.h"
#include "listener/root/policy/names.h"
#include "listener/root/serve/handlers.h"

struct result result_for_unsure_engine(void)
{
    return result_saying(OUTCOME_BUSY, "a broken file in actions.d is left out, and may be the "
                                       "engine's; see roused --check");
}

static struct moment expiry_of(const struct call *call)
{
    return (struct moment){clock_wall_ms() + call->request.for_ms,
                           clock_steady_ms() + call->request.for_ms};
}

static enum follow_mode follow_mode_of(const struct call *call)
{
    return request_waits(&call->request) ? FOLLOW_TO_END : FOLLOW_NOT;
}

static void renew(struct call *call, struct queue *queue)
{
    if (call->request.dry_run) {
        call_answer(call, (struct result){.outcome = OUTCOME_OK});
    } else if ((call->is_audited || call_has_quota(call)) &&
               call_is_audited(call, QUOTA_WORK, NULL)) {
        job_pass_to(queue->hold, &call->caller);
        hold_renew(queue, expiry_of(call));
        call_follow(call, queue->hold, follow_mode_of(call));
    }
}

static void take(struct call *call)
{
    struct job *job = job_new(JOB_HOLD, &call->id, &call->caller);
    job->action = xstrdup(PERMISSION_HOLD);
    job->expiry = expiry_of(call);
    call_add_job(call, job, follow_mode_of(call));
}

/* Only someone who could release a hold can spoil it by settling its id first. */
static bool uses_up_id(const struct call *call, const struct job *job)
{
    const struct caller *settler;
    for (size_t i = 0; (settler = job_settler(job, i)); i++)
        if (caller_is_same(settler, &call->caller) ||
            policy_has(call_policy(call), settler, PERMISSION_RELEASE_ANY).allowed)
            return true;
    return job->kind != JOB_TOMBSTONE;
}

/* A gate: whether the id has certainly never been used here. */
static bool id_is_new(struct call *call)
{
    struct job *job;
    struct result refusal;
    if (!call_find_job(call, &job))
        return false;
    if (call->request.renew || (job ? uses_up_id(call, job) : call->lookup.found == JOB_PRUNED))
        call_answer(call, result_saying(OUTCOME_FAILED, "this hold has ended, or is not yours"));
    else if (!job && call->lookup.found != JOB_MISSING)
        call_answer(call, result_for_no_record(call->lookup.found));
    else if (!id_is_remembered(call, &refusal))
        call_answer(call, refusal);
    else
        return true;
    return false;
}

void serve_hold(struct call *call)
{
    if (!call_permit_named(call, PERMISSION_HOLD))
        return;
    struct queue *queue = call_queue(call);
    const struct job *hold = queue->hold;
    struct error doubt;
    if (hold && jobid_equal(&hold->id, &call->id) && job_is_from(hold, &call->caller) &&
        hold->state != JOB_CANCELLING && hold_left_ms(queue))
        renew(call, queue);
    else if (!id_is_new(call) || !call_matches(call))
        return;
    else if (hold)
        call_answer(call, hold_refusal(queue));
    else if (call->server->scheduler->is_unsure)
        call_answer(call, result_saying(OUTCOME_BUSY, "it cannot read which jobs are open"));
    else if (call_policy(call)->incomplete)
        call_answer(call, result_for_unsure_engine());
    else if (!config_knows_locks(call->server->config, &doubt))
        call_answer(call, result_saying(OUTCOME_BUSY, "%s", doubt.text));
    else if (call->request.dry_run)
        call_answer(call, result_saying(OUTCOME_OK, "would be held"));
    else if (call_has_quota(call))
        take(call);
}

/* The answer waits for the keeper, so that a run sent next finds the way free. */
void release_hold(struct call *call)
{
    struct queue *queue = call_queue(call);
    const struct job *hold = queue->hold;
    if (!call_is_audited(call, hold->state == JOB_CANCELLING ? QUOTA_LOOKS : QUOTA_WORK, NULL))
        return;
    hold_end(queue, result_saying(OUTCOME_OK, "the hold was released by %s", call->caller.name));
    call_follow(call, hold, FOLLOW_FOR_END);
}

void serve_release(struct call *call)
{
    const struct request *request = &call->request;
    const struct job *hold = call_queue(call)->hold;
    bool is_own = hold && job_is_from(hold, &call->caller);
    bool needs_any = (request->force && hold && !is_own) ||
                     policy_has(call_policy(call), &call->caller, PERMISSION_RELEASE_ANY).allowed;
    if (!call_permit_named(call, needs_any ? PERMISSION_RELEASE_ANY : PERMISSION_HOLD) ||
        !call_matches(call))
        return;
    if (!hold)
        call_answer(call, result_saying(OUTCOME_OK, "not held"));
    else if (!request->force && !(is_own && strlist_has(&request->holds, hold->id.text)))
        call_answer(call, hold_refusal(call_queue(call)));
    else if (request->dry_run)
        call_answer(call, result_saying(OUTCOME_OK, "would be released"));
    else
        release_hold(call);
}
