/* show and cancel, and what is said about a job that is not on record. */
#include "listener/root/policy/names.h"
#include "listener/root/serve/handlers.h"
#include "listener/root/store/prune.h"

#define FUTURE_MAX_MS DAY_MS

/* The answer to `cancel` has neither output nor events, and so no diffs. */
static struct verdict unless_diffs_are_barred(const struct call *call, const struct job *job,
                                              struct verdict verdict)
{
    struct ruling ruling = {.verdict = verdict};
    bool gives_diffs = job->diff && call->request.op != OP_CANCEL;
    policy_judge_extras(call_policy(call), &call->caller, gives_diffs, false, &ruling);
    return ruling.verdict;
}

struct verdict may_read_job(const struct call *call, const struct job *job)
{
    if (job->kind == JOB_TOMBSTONE)
        return policy_may_look(call_policy(call), &call->caller);
    return unless_diffs_are_barred(call, job,
                                   policy_may(call_policy(call), &call->caller, job->action,
                                              job->explicit, &job->params, &job->values));
}

struct result result_for_no_record(enum job_lookup found)
{
    static const char *const messages[] = {
        [JOB_UNREADABLE] = "this node cannot read its record of the job",
        [JOB_FOREIGN] = "this node cannot read its record of the job",
        [JOB_OUT_OF_REACH] = "its disk has stalled, so it cannot tell whether it has had the job",
        [JOB_MISSING] = "this node has no record of the job",
        [JOB_PRUNED] = "this node no longer has the job's record",
    };
    struct result result = result_saying(OUTCOME_UNKNOWN, "%s", messages[found]);
    result.pruned = found == JOB_PRUNED;
    result.missing = result.pruned || found == JOB_MISSING;
    return result;
}

bool id_is_remembered(const struct call *call, struct result *refusal)
{
    int64_t created_at = jobid_created_ms(&call->id);
    int64_t now = clock_wall_ms();
    bool too_new = created_at > now + FUTURE_MAX_MS;
    if (!too_new && created_at >= now - PRUNE_MEMORY_MS && !call->lookup.forgotten)
        return true;
    *refusal = result_saying(
        OUTCOME_INVALID, "job %s is %s; check both clocks (this node's says %s)", call->id.text,
        too_new ? "from the future" : "too old to be remembered", clock_date(now).text);
    return false;
}

static void answer_missing(struct call *call)
{
    enum job_lookup found = call->lookup.found;
    struct result refusal = {0};
    if (found == JOB_MISSING && !id_is_remembered(call, &refusal))
        found = JOB_PRUNED;
    result_free(&refusal);
    /* A tombstone from someone who can start and end nothing would bind nobody. */
    bool settles = found == JOB_MISSING && policy_may_make_jobs(call_policy(call), &call->caller);
    if (settles && call->request.op == OP_CANCEL)
        call_add_tombstone(call, result_saying(OUTCOME_CANCELLED,
                                               "by %s; this node had no such job, and will never "
                                               "start it",
                                               call->caller.name));
    else if (settles && call->request.settle)
        call_add_tombstone(call, result_saying(OUTCOME_SKIPPED, "the job never reached this node"));
    else
        call_answer(call, result_for_no_record(found));
}

/*
 * A tombstone stops a job only if one of its callers could have cancelled that job. This caller
 * will be told that the job can never start, so it must be added to them.
 */
static bool must_settle_too(const struct call *call, const struct job *job)
{
    if (!job_was_settled(job) || !(call->request.op == OP_CANCEL || call->request.settle))
        return false;
    for (size_t i = 0; job_settler(job, i); i++)
        if (caller_is_same(job_settler(job, i), &call->caller))
            return false;
    return policy_may_make_jobs(call_policy(call), &call->caller);
}

/* An auditor may see any job, and end none. */
static struct verdict may_have_job(const struct call *call, const struct job *job)
{
    struct verdict auditor = policy_has(call_policy(call), &call->caller, PERMISSION_AUDIT);
    return auditor.allowed && call->request.op == OP_SHOW
               ? unless_diffs_are_barred(call, job, auditor)
               : may_read_job(call, job);
}

/* A guard: whether there is such a job, and the caller may have it. */
static bool find_readable(struct call *call, struct job **job)
{
    if (!call_permit(call, policy_may_look(call_policy(call), &call->caller)) ||
        !call_find_job(call, job))
        return false;
    if (job_renewed(*job, call_queue(call)->disable))
        *job = call_queue(call)->disable;
    if (!*job)
        answer_missing(call);
    else if (must_settle_too(call, *job))
        call_add_tombstone(call, result_copy(&(*job)->result));
    else
        return call_permit(call, may_have_job(call, *job));
    return false;
}

/* The caller must be allowed to run the job. A failure is final, so notes cannot pile up. */
static void note_gates(struct call *call, struct job *job)
{
    enum gates_outcome gates = call->request.gates;
    if (job->kind != JOB_ACTION || job != call->lookup.job) {
        call_answer(call, result_saying(OUTCOME_INVALID, "the job has not run to its end here"));
        return;
    }
    if (!call_permit(call, may_read_job(call, job)) ||
        !call_is_audited(call, QUOTA_LOOKS,
                         gates == GATES_FAILED ? "its gates failed" : "its gates were passed"))
        return;
    if (gates > job->gates) {
        job->gates = gates;
        writer_add_note(call->server->scheduler->writer, &job->id, "gates",
                        gates_outcome_names[gates]);
    }
    call_follow(call, job, FOLLOW_FOR_END);
}

void serve_show(struct call *call)
{
    struct job *job;
    if (!find_readable(call, &job))
        return;
    if (call->request.gates)
        note_gates(call, job);
    else if (call_is_audited(call, QUOTA_LOOKS, NULL))
        call_follow(call, job, request_waits(&call->request) ? FOLLOW_TO_END : FOLLOW_SO_FAR);
}

void serve_cancel(struct call *call)
{
    struct job *job;
    if (!find_readable(call, &job))
        return;
    if (job == call_queue(call)->hold || job == call_queue(call)->disable) {
        if (job->kind == JOB_DISABLE || job_is_from(job, &call->caller) ||
            call_permit_named(call, PERMISSION_RELEASE_ANY))
            release_hold(call, job);
        return;
    }
    if (!call_is_audited(call, job->state < JOB_CANCELLING ? QUOTA_WORK : QUOTA_LOOKS, NULL))
        return;
    queue_cancel(call_queue(call), job, call->caller.name);
    call_follow(call, job, FOLLOW_FOR_END);
}
