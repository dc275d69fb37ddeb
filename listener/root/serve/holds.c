/* hold and release, disable and enable. */
#include "listener/root/jobs/hold.h"
#include "listener/root/policy/names.h"
#include "listener/root/serve/handlers.h"

struct result result_for_unsure_engine(void)
{
    return result_saying(OUTCOME_BUSY, "a broken file in actions.d is left out, and may be the "
                                       "engine's; see roused --check");
}

static struct result result_for_unread_jobs(void)
{
    return result_saying(OUTCOME_BUSY, "it cannot read which jobs are open");
}

static struct moment expiry_of(const struct call *call)
{
    const struct request *request = &call->request;
    int64_t span_ms = request->op == OP_HOLD ? request->for_ms : request->expires_after_ms;
    if (!span_ms)
        span_ms = DISABLE_ENDLESS_MS;
    return (struct moment){clock_wall_ms() + span_ms, clock_steady_ms() + span_ms};
}

static bool can_renew(const struct call *call, const struct job *hold)
{
    return hold && job_is_from(hold, &call->caller) && hold->state != JOB_CANCELLING &&
           hold_left_ms(call_queue(call), hold);
}

static void renew(struct call *call, struct job *hold)
{
    if (call->request.dry_run) {
        call_answer(call, (struct result){.outcome = OUTCOME_OK});
    } else if ((call->is_audited || call_has_quota(call)) &&
               call_is_audited(call, QUOTA_WORK, NULL)) {
        job_pass_to(hold, &call->caller);
        job_set_reason(hold, hold->kind == JOB_DISABLE ? call->request.reason : NULL);
        hold_renew(call_queue(call), hold, expiry_of(call));
        call_follow(call, hold, call_follow_mode(call));
    }
}

static void take(struct call *call, enum job_kind kind, const struct job *rival)
{
    struct error doubt;
    if (rival) {
        call_answer(call, hold_refusal(call_queue(call), rival));
    } else if (call->server->scheduler->is_unsure) {
        call_answer(call, result_for_unread_jobs());
    } else if (call_policy(call)->incomplete) {
        call_answer(call, result_for_unsure_engine());
    } else if (!config_knows_locks(call->server->config, &doubt)) {
        call_answer(call, result_saying(OUTCOME_BUSY, "%s", doubt.text));
    } else if (call->request.dry_run) {
        call_answer(
            call, result_saying(OUTCOME_OK, "would be %s", kind == JOB_HOLD ? "held" : "disabled"));
    } else if (call_has_quota(call)) {
        struct job *job = job_new(kind, &call->id, &call->caller);
        job->action = xstrdup(kind == JOB_HOLD ? PERMISSION_HOLD : PERMISSION_DISABLE);
        job->expiry = expiry_of(call);
        call_add_job(call, job);
    }
}

/* Only someone who could release a hold can spoil it by settling its id first. */
static bool uses_up_id(const struct call *call, const struct job *job)
{
    const char *needed = call->request.op == OP_HOLD ? PERMISSION_RELEASE_ANY : PERMISSION_DISABLE;
    const struct caller *settler;
    for (size_t i = 0; (settler = job_settler(job, i)); i++)
        if (caller_is_same(settler, &call->caller) ||
            policy_has(call_policy(call), settler, needed).allowed)
            return true;
    return !job_was_settled(job);
}

/* A guard: whether the id has certainly never been used here. */
static bool id_is_new(struct call *call)
{
    struct job *job;
    struct result refusal;
    if (!call_find_job(call, &job))
        return false;
    if (call->request.renew || (job ? uses_up_id(call, job) : call->lookup.found == JOB_PRUNED))
        call_answer(call, result_saying(OUTCOME_FAILED, "this %s has ended, or is not yours",
                                        op_names[call->request.op]));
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
    struct job *hold = call_queue(call)->hold;
    if (can_renew(call, hold) && jobid_equal(&hold->id, &call->id))
        renew(call, hold);
    else if (id_is_new(call) && call_matches(call))
        take(call, JOB_HOLD, hold);
}

/*
 * Its own caller may give a disable another reason and another end, with no gap. The new id goes on
 * record first, so that it stands for the disable, and a late copy cannot disable the node again.
 */
void serve_disable(struct call *call)
{
    struct job *job;
    if (!call_permit_named(call, PERMISSION_DISABLE) || !call_find_job(call, &job))
        return;
    struct job *disable = call_queue(call)->disable;
    bool renews = can_renew(call, disable);
    bool is_on_record = renews && (job == disable || job_renewed(job, disable));
    if (!is_on_record && (!id_is_new(call) || !call_matches(call)))
        return;
    if (!renews)
        take(call, JOB_DISABLE, disable);
    else if (is_on_record || call->request.dry_run)
        renew(call, disable);
    else if (call->is_audited) /* it has tried already */
        call_answer(call, result_saying(OUTCOME_BUSY, HOLD_RENEWAL_UNRECORDED));
    else if (call_has_quota(call))
        call_record_renewal(call, disable);
}

/* The answer waits for the keeper, so that a run sent next finds the way free. */
void release_hold(struct call *call, struct job *hold)
{
    if (!call_is_audited(call, hold->state == JOB_CANCELLING ? QUOTA_LOOKS : QUOTA_WORK, NULL))
        return;
    const char *by = call->caller.name;
    hold_end(call_queue(call), hold,
             hold->kind == JOB_HOLD
                 ? result_saying(OUTCOME_OK, "the hold was released by %s", by)
                 : result_saying(OUTCOME_OK, "%s ended the disable by %s", by, hold->caller.name));
    call_follow(call, hold, FOLLOW_FOR_END);
}

void serve_release(struct call *call)
{
    const struct request *request = &call->request;
    struct job *hold = call_queue(call)->hold;
    bool is_own = hold && job_is_from(hold, &call->caller);
    bool needs_any = (request->force && hold && !is_own) ||
                     policy_has(call_policy(call), &call->caller, PERMISSION_RELEASE_ANY).allowed;
    if (!call_permit_named(call, needs_any ? PERMISSION_RELEASE_ANY : PERMISSION_HOLD) ||
        !call_matches(call))
        return;
    if (!hold)
        call_answer(call, result_saying(OUTCOME_OK, "not held"));
    else if (!request->force && !(is_own && strlist_has(&request->holds, hold->id.text)))
        call_answer(call, hold_refusal(call_queue(call), hold));
    else if (request->dry_run)
        call_answer(call, result_saying(OUTCOME_OK, "would be released"));
    else
        release_hold(call, hold);
}

void serve_enable(struct call *call)
{
    struct job *disable = call_queue(call)->disable;
    if (!call_permit_named(call, PERMISSION_DISABLE) || !call_matches(call) ||
        (!disable && !call_has_sighting(call)))
        return;
    const struct sighting *sighting = call->server->scheduler->sighting;
    if (disable && call->request.dry_run)
        call_answer(call,
                    result_saying(OUTCOME_OK, "would end the disable by %s", disable->caller.name));
    else if (disable)
        release_hold(call, disable);
    else if (call->server->scheduler->is_unsure)
        call_answer(call, result_for_unread_jobs());
    else if (sighting && sighting->disabled)
        call_answer(call, result_saying(OUTCOME_HELD,
                                        "Puppet was disabled on the node itself, which "
                                        "only \"puppet agent --enable\" undoes: %s",
                                        sighting->disabled));
    else
        call_answer(call, result_saying(OUTCOME_OK, "not disabled"));
}
