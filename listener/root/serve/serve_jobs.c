/* start, show and cancel. */
#include <string.h>

#include "common/protocol/wire.h"
#include "listener/root/serve/audit.h"
#include "listener/root/serve/chores.h"
#include "listener/root/serve/follow.h"
#include "listener/root/serve/hold.h"
#include "listener/root/serve/lookup.h"
#include "listener/root/serve/queue.h"
#include "listener/root/serve/result.h"
#include "listener/root/serve/turn.h"
#include "listener/root/serve/warden.h"
#include "listener/root/store/lines.h"

static json_t *no_record(enum job_lookup found)
{
    if (found == JOB_UNREADABLE)
        return result_line(OUTCOME_UNKNOWN, "this node cannot read its record of the job");
    json_t *result = result_line(OUTCOME_UNKNOWN, found == JOB_PRUNED
                                                      ? "this node no longer has the job's record"
                                                      : "this node has no record of the job");
    json_object_set_new(result, "missing", json_true());
    if (found == JOB_PRUNED)
        json_object_set_new(result, "pruned", json_true());
    return result;
}

/* Records the end of a job that never ran, so that a late copy of its request cannot start it. */
static void bar_id(struct call *call, json_t *result)
{
    struct job *job = job_new(&call->job, call->caller, json_object());
    bool created = job_create(job);
    if (created && job_note(job, json_incref(result), true)) {
        job_shelve(job);
        chores_charge(1);
        wire_set_text(result, "job", job->id.text);
        call_answer(call, json_incref(result));
    } else {
        if (created)
            job_erase(job);
        call_answer(call, result_line(OUTCOME_UNKNOWN, "there is no room to settle the job"));
    }
    json_decref(result);
    job_free(job);
}

static void turn_away(struct call *call, json_t *result)
{
    if (json_object_get(call->request, "resent_after_ms") && !wire_flag(call->request, "dry_run") &&
        !call->overrules_bar)
        bar_id(call, result);
    else
        call_answer(call, result);
}

static enum follow_mode mode_of_start(const struct call *call)
{
    return call_waits(call->request, true) ? FOLLOW_TO_END : FOLLOW_NOT;
}

/* For after the queue has moved, which may have ended the job and freed it. */
static void follow_afresh(struct call *call, enum follow_mode mode)
{
    struct lookup known = lookup_job(&call->job);
    if (known.job)
        follow_begin(call, known.job, mode);
    else
        call_answer(call, no_record(known.found));
    lookup_done(&known);
}

static struct verdict may_read(const struct call *call, const struct job *job)
{
    if (!*job->action)
        return policy_may_look(warden_policy(), call->caller);
    return policy_may(warden_policy(), call->caller, job->action,
                      wire_flag(job->header, "explicit"), job->params, job->values);
}

static bool asks_the_same(const struct call *call, const struct job *job)
{
    if (!*job->action)
        return true;
    const json_t *params = json_object_get(call->request, "params");
    return strcmp(job->action, wire_text(call->request, "action")) == 0 && !job_is_hold(job) &&
           (json_object_size(params) ? json_equal(params, job->params)
                                     : !json_object_size(job->params)) &&
           wire_number(call->request, "until_stable", 0) ==
               wire_number(job->header, "until_stable", 0);
}

static void rejoin(struct call *call, const struct job *job)
{
    struct verdict foreign = {.why = {"that job id belongs to another caller"}};
    bool own = !*job->action || job_is_from(job, call->caller);
    if (!call_permit(call, own ? may_read(call, job) : foreign))
        return;
    if (!asks_the_same(call, job)) {
        call_answer(call, result_line(OUTCOME_INVALID, "that job id belongs to another request"));
        return;
    }
    json_t *note = json_pack("{ss}", "message", "a repeated request, which starts nothing");
    audit_decision(call, note);
    json_decref(note);
    follow_begin(call, job, mode_of_start(call));
}

/* Only someone who could cancel a job can spoil it by barring its id first. */
static bool is_binding(const struct job *bar, const struct call *call)
{
    if (job_is_from(bar, call->caller))
        return true;
    struct admission admission =
        policy_admit(warden_policy(), &bar->caller, wire_text(call->request, "action"),
                     json_object_get(call->request, "params"));
    json_decref(admission.values);
    return admission.outcome == OUTCOME_OK;
}

/* Whether the id is new. Otherwise the call has been dealt with. */
static bool is_new(struct call *call)
{
    struct lookup known = lookup_job(&call->job);
    call->overrules_bar = known.job && !*known.job->action && !is_binding(known.job, call);
    if (call->overrules_bar)
        known.found = JOB_MISSING;
    if (known.job && known.found == JOB_FOUND)
        rejoin(call, known.job);
    else if (known.found != JOB_MISSING)
        call_answer(call, no_record(known.found));
    lookup_done(&known);
    if (known.found != JOB_MISSING)
        return false;
    json_t *refusal = lookup_refuse_id(&call->job);
    if (!refusal && wire_number(call->request, "resent_after_ms", 0) > clock_steady_ms())
        refusal = result_line(OUTCOME_UNKNOWN, "the node has rebooted since the job was sent");
    if (refusal)
        call_answer(call, refusal);
    return !refusal;
}

static struct job *make_job(const struct call *call, const struct admission *admission)
{
    static const char *const kept[] = {"action", "params", "reason", "until_stable", "hold", NULL};
    json_t *request = json_pack("{s{} sO sb sb}", "params", "values", admission->values, "explicit",
                                admission->action->explicit, "reboots", admission->action->reboots);
    lines_copy(request, call->request, kept);
    wire_set_text(request, "rule", admission->verdict.rule);
    uint64_t splay_ms = (uint64_t)wire_number(call->request, "splay_ms", 0);
    int64_t delay_ms =
        wire_number(call->request, "delay_ms", 0) + (int64_t)(jobid_random() % (splay_ms + 1));
    if (delay_ms)
        wire_set_number(request, "due_at", clock_wall_ms() + delay_ms);
    return job_new(&call->job, call->caller, request);
}

static json_t *find_fault(const struct call *call, const struct action *action)
{
    const json_t *request = call->request;
    const char *reason = wire_text(request, "reason");
    if (action->needs_reason && (!reason || !reason[strspn(reason, " ")]))
        return result_line(OUTCOME_INVALID, "\"%s\" needs a --reason", action->name);
    if (wire_number(request, "delay_ms", 0) + wire_number(request, "splay_ms", 0) >
        REQUEST_SPAN_MAX_MS)
        return result_line(OUTCOME_INVALID, "a job cannot be put off for more than 7 days");
    if (json_object_get(request, "until_stable") && !action->engine && !action->changed_exit.count)
        return result_line(OUTCOME_INVALID,
                           "\"%s\" has no changed_exit, so nothing tells when it is stable",
                           action->name);
    return NULL;
}

/* Takes over the job. */
static void accept_job(struct call *call, struct job *job)
{
    if (!call_audit(call) || !job_create(job)) {
        job_free(job);
        call_answer(call,
                    result_line(OUTCOME_BUSY, "there is no room to record the job in %s or %s",
                                store_directory(PLACE_DURABLE), store_directory(PLACE_VOLATILE)));
        return;
    }
    /* Not before now: the bar must stand until the id is taken in another way. */
    for (int place = 0; call->overrules_bar && place < PLACE_COUNT; place++)
        store_remove(place, SHELF_DONE, job->id.text);
    /* A job that starts at once needs only the one sync that goes with its start. */
    queue_add(job);
    queue_advance();
    job = queue_find(&call->job);
    if (job && !job->run && !job_note(job, NULL, true))
        queue_end(job, result_line(OUTCOME_BUSY, "there is no room to record the job"));
    follow_afresh(call, mode_of_start(call));
}

static void offer_job(struct call *call, const struct action *action, struct job *job)
{
    bool dry_run = wire_flag(call->request, "dry_run");
    json_t *refusal = call_mismatch(call);
    if (!refusal && action->exclusive)
        refusal = warden_doubt_locks();
    if (!refusal)
        refusal = queue_refusal(job, action);
    if (!refusal && dry_run)
        refusal = turn_foresee(job, action, wire_number(call->request, "delay_ms", 0));
    if (refusal) {
        turn_away(call, refusal);
    } else if (dry_run) {
        call_answer(call, result_line(OUTCOME_OK, "would be accepted"));
    } else if (wire_flag(call->request, "ask_pace") && (action->parallel || action->max_fail)) {
        reply_send(call->client, json_pack("{ss ss* ss* so*}", "type", "pace", "parallel",
                                           action->parallel, "max_fail", action->max_fail,
                                           "reboots", action->reboots ? json_true() : NULL));
        client_end(call_hand_over(call));
    } else {
        accept_job(call, job);
        return;
    }
    job_free(job);
}

void serve_start(struct call *call)
{
    const char *name = wire_text(call->request, "action");
    if (!call_permit(call, policy_may_try(warden_policy(), call->caller, name)) || !is_new(call))
        return;
    struct admission admission =
        policy_admit(warden_policy(), call->caller, name, json_object_get(call->request, "params"));
    call->verdict = admission.verdict;
    json_t *fault = admission.values
                        ? find_fault(call, admission.action)
                        : result_line(admission.outcome, "%s", admission.verdict.why.text);
    if (fault)
        turn_away(call, fault);
    else if (call_has_facts(call))
        offer_job(call, admission.action, make_job(call, &admission));
    json_decref(admission.values);
}

static void answer_missing(struct call *call, enum job_lookup found)
{
    json_t *forgotten = found == JOB_MISSING ? lookup_refuse_id(&call->job) : NULL;
    if (forgotten)
        found = JOB_PRUNED;
    json_decref(forgotten);
    if (found == JOB_MISSING && call->op == OP_CANCEL)
        bar_id(call, result_line(OUTCOME_CANCELLED,
                                 "by %s; this node had no such job, and will never start it",
                                 call->caller->name));
    else if (found == JOB_MISSING && wire_flag(call->request, "settle"))
        bar_id(call, result_line(OUTCOME_SKIPPED, "the job never reached this node"));
    else
        call_answer(call, no_record(found));
}

/* Whether the caller may have the job in `known`. Otherwise the call has been answered. */
static bool find_readable(struct call *call, struct lookup *known)
{
    if (!call_permit(call, policy_may_look(warden_policy(), call->caller)))
        return false;
    *known = lookup_job(&call->job);
    if (known->job)
        return call_permit(call, may_read(call, known->job));
    answer_missing(call, known->found);
    return false;
}

void serve_show(struct call *call)
{
    struct lookup known = {0};
    if (find_readable(call, &known)) {
        bool wait = call_waits(call->request, false);
        call_audit(call);
        if (known.job == hold_job())
            hold_follow(call, wait);
        else
            follow_begin(call, known.job, wait ? FOLLOW_TO_END : FOLLOW_SO_FAR);
    }
    lookup_done(&known);
}

void serve_cancel(struct call *call)
{
    struct lookup known = {0};
    bool readable = find_readable(call, &known);
    if (readable && known.job == hold_job()) {
        if (job_is_from(known.job, call->caller) || call_permit_named(call, "release-any"))
            hold_release(call);
    } else if (readable) {
        call_audit(call);
        if (known.is_open)
            queue_cancel(known.job, call->caller);
        follow_afresh(call, FOLLOW_FOR_END);
    }
    lookup_done(&known);
}
