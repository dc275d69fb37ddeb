/* start: the request that runs something as root. */
#include <string.h>

#include "listener/root/jobs/turn.h"
#include "listener/root/serve/handlers.h"

/* Every retry reads the records of the others, so there is a limit to them. */
#define RETRIES_MAX 256

static void rejoin(struct call *call, const struct job *job)
{
    struct verdict foreign = {.why = {"that job id belongs to another caller"}};
    bool was_settled = job_was_settled(job);
    /* A roll-out may be resumed by another admin, who then meets the jobs of the first. */
    bool may_join = was_settled || job_is_from(job, &call->caller) || call->request.pace.count;
    if (!call_permit(call, may_join ? may_read_job(call, job) : foreign))
        return;
    if (!was_settled && !job_asks_the_same(job, &call->request))
        call_answer(call, result_saying(OUTCOME_INVALID, "that job id belongs to another request"));
    else if (call_is_audited(call, QUOTA_LOOKS, "a repeated request, which starts nothing"))
        call_follow(call, job, call_follow_mode(call));
}

/* Only someone who could cancel a job can spoil it by settling its id first. */
static bool is_binding(const struct call *call, const struct job *tombstone)
{
    const struct request *request = &call->request;
    const struct caller *settler;
    for (size_t i = 0; (settler = job_settler(tombstone, i)); i++) {
        struct ruling ruling =
            policy_judge(call_policy(call), settler, request->action, &request->params);
        strmap_free(&ruling.values);
        if (ruling.outcome == OUTCOME_OK || caller_is_same(settler, &call->caller))
            return true;
    }
    return false;
}

/* A guard: whether the id has certainly never run here. */
static bool id_is_new(struct call *call)
{
    struct job *job;
    struct result refusal;
    if (!call_find_job(call, &job))
        return false;
    if (job && (!job_was_settled(job) || is_binding(call, job)))
        rejoin(call, job);
    else if (!job && call->lookup.found != JOB_MISSING)
        call_answer(call, result_for_no_record(call->lookup.found));
    else if (!id_is_remembered(call, &refusal))
        call_answer(call, refusal);
    else if (call->request.resent_after_ms.value > clock_steady_ms())
        call_answer(call,
                    result_saying(OUTCOME_UNKNOWN, "the node has rebooted since the job was sent"));
    else
        return true;
    return false;
}

/* The first copy of a resent request may still be on its way, and must get the same answer. */
static void refuse(struct call *call, struct result refusal)
{
    const struct job *tombstone = call->lookup.job;
    if (!call->request.resent_after_ms.known || call->request.dry_run ||
        (tombstone && (refusal.outcome == OUTCOME_INVALID || refusal.outcome == OUTCOME_DENIED))) {
        call_answer(call, refusal);
    } else if (tombstone) {
        result_free(&refusal);
        call_add_tombstone(call, result_copy(&tombstone->result));
    } else {
        call_add_tombstone(call, refusal);
    }
}

static bool suits_action(const struct request *request, const struct action *action,
                         struct error *why)
{
    const char *reason = request->reason;
    if (action->needs_reason && (!reason || !reason[strspn(reason, " ")]))
        return error_set(why, "\"%s\" needs a --reason", action->name);
    if (request->delay_ms + request->splay_ms > REQUEST_SPAN_MAX_MS)
        return error_set(why, "a job cannot be put off for more than 7 days");
    if (request->until_stable && !action->engine && !action->changed_exit.count)
        return error_set(why, "\"%s\" has no changed_exit, so nothing tells when it is stable",
                         action->name);
    if (request->enforce && !action->engine)
        return error_set(why, "--no-noop is for Puppet, which \"%s\" does not run", action->name);
    return true;
}

/* Whether `job` is a retry for the same work, which the caller knows nothing of. */
static bool is_other_retry(const struct request *request, const struct job *job)
{
    return job && job_retries_same(job, request) && job_asks_the_same(job, request) &&
           !strlist_has(&request->retry_of, job->id.text);
}

/* A guard: two admins who each retry one job must not both run it here. */
static bool is_only_retry(struct call *call)
{
    const struct request *request = &call->request;
    const struct job *other;
    if (!request->retry_of.count)
        return true;
    TAILQ_FOREACH (other, &call_queue(call)->jobs, link)
        if (is_other_retry(request, other))
            break;
    struct result answer;
    if (other) {
        answer = result_saying(OUTCOME_BUSY, "%s is retrying it here, as job %s",
                               other->caller.name, other->id.text);
    } else {
        if (!call_find_other_retry(call))
            return false;
        other = call->other_retry;
        if (!is_other_retry(request, other) || other->gates == GATES_FAILED ||
            outcome_kind(other->result.outcome) != OUTCOME_KIND_GOOD)
            return true;
        bool at_gates = !other->gates && pace_has_final_gate(&other->pace);
        answer = result_saying(at_gates ? OUTCOME_BUSY : OUTCOME_OK,
                               "%s has retried it here, as job %s%s", other->caller.name,
                               other->id.text, at_gates ? ", and has yet to pass its gates" : "");
    }
    answer.retried_as = other->id;
    refuse(call, answer);
    return false;
}

/* A guard. A retry that went unnoted could run a second time, so it must not run at all. */
static bool can_note_retry(struct call *call)
{
    if (call->retry_count < RETRIES_MAX)
        return true;
    refuse(call,
           result_saying(OUTCOME_INVALID, "job %s has been retried %d times here; start a new job",
                         call->request.retry_of.items[0], RETRIES_MAX));
    return false;
}

static void note_retry(const struct call *call)
{
    const struct strlist *retry_of = &call->request.retry_of;
    struct jobid first;
    if (retry_of->count && jobid_parse(retry_of->items[0], &first))
        writer_add_note(call->server->scheduler->writer, &first, "retried_as", call->id.text);
}

static struct job *make_job(const struct call *call, const struct ruling *ruling)
{
    const struct request *request = &call->request;
    struct job *job = job_new(JOB_ACTION, &call->id, &call->caller);
    job->action = xstrdup(request->action);
    job->params = strmap_copy(&request->params);
    job->values = strmap_copy(&ruling->values);
    job->until_stable = request->until_stable;
    job->diff = request->diff;
    job->enforce = request->enforce;
    job->hold = request->hold;
    job->pace = strmap_copy(&request->pace);
    job->where = strlist_copy(&request->where);
    job->retry_of = strlist_copy(&request->retry_of);
    job->explicit = ruling->action->explicit;
    job->reboots = ruling->action->reboots;
    int64_t delay_ms =
        request->delay_ms + (int64_t)(jobid_random() % ((uint64_t)request->splay_ms + 1));
    if (delay_ms)
        job->due = (struct moment){clock_wall_ms() + delay_ms, clock_steady_ms() + delay_ms};
    return job;
}

static void offer_job(struct call *call, const struct ruling *ruling)
{
    const struct request *request = &call->request;
    const struct action *action = ruling->action;
    struct job *job = make_job(call, ruling);
    struct turn turn = turn_of_newcomer(call_queue(call), job, request->delay_ms, request->dry_run);
    if (turn.kind == TURN_UNSURE) {
        call_await_sighting(call);
    } else if (turn.kind == TURN_REFUSED) {
        refuse(call, turn.refusal);
    } else if (request->dry_run) {
        call_answer(call, result_saying(OUTCOME_OK, "would be accepted"));
    } else if (request->ask_pace && (action->parallel || action->max_fail)) {
        call_reply(call, (struct reply){REPLY_PACE, .parallel = action->parallel,
                                        .max_fail = action->max_fail, .reboots = action->reboots});
    } else if (call_has_quota(call)) {
        note_retry(call);
        call_add_job(call, job);
        return;
    }
    job_free(job);
}

static void consider(struct call *call, const struct ruling *ruling)
{
    struct error why;
    struct result refusal;
    if (ruling->outcome != OUTCOME_OK)
        refuse(call, result_saying(ruling->outcome, "%s", ruling->verdict.why.text));
    else if (!suits_action(&call->request, ruling->action, &why))
        refuse(call, result_saying(OUTCOME_INVALID, "%s", why.text));
    else if (!call_has_facts(call))
        return;
    else if (!facts_match(call->facts, &call->request.where, &refusal))
        refuse(call, refusal);
    else if (ruling->action->exclusive && call_policy(call)->incomplete)
        refuse(call, result_for_unsure_engine());
    else if (is_only_retry(call) && can_note_retry(call))
        offer_job(call, ruling);
}

void serve_start(struct call *call)
{
    const struct policy *policy = call_policy(call);
    const struct request *request = &call->request;
    if (!call_permit(call, policy_may_try(policy, &call->caller, request->action)) ||
        !id_is_new(call))
        return;
    struct ruling ruling = policy_judge(policy, &call->caller, request->action, &request->params);
    policy_judge_extras(policy, &call->caller, request->diff, request->enforce, &ruling);
    call->verdict = ruling.verdict;
    consider(call, &ruling);
    strmap_free(&ruling.values);
}
