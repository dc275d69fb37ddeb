#include "listener/root/serve/call.h"

#include <stdlib.h>

#include "listener/root/serve/handlers.h"
#include "listener/root/system/log.h"

/* Each may hold a request of 64 KiB while it waits, whether or not its caller does. */
#define PARKED_MAX 4096
#define SETTLERS_MAX 16

static void (*const handlers[OP_COUNT])(struct call *call) = {
    [OP_PING] = serve_ping,     [OP_STATUS] = serve_status,   [OP_ACTIONS] = serve_actions,
    [OP_FACTS] = serve_facts,   [OP_START] = serve_start,     [OP_SHOW] = serve_show,
    [OP_CANCEL] = serve_cancel, [OP_HOLD] = serve_hold,       [OP_RELEASE] = serve_release,
    [OP_CRL] = serve_crl,       [OP_DISABLE] = serve_disable, [OP_ENABLE] = serve_enable,
    [OP_LOG] = serve_log,
};

const struct policy *call_policy(const struct call *call)
{
    return &call->server->config->policy;
}

struct queue *call_queue(const struct call *call)
{
    return &call->server->scheduler->queue;
}

enum follow_mode call_follow_mode(const struct call *call)
{
    return request_waits(&call->request) ? FOLLOW_TO_END : FOLLOW_NOT;
}

static void on_gone(void *context)
{
    ((struct call *)context)->client = NULL;
}

static struct call *new_call(struct server *server, struct client *client)
{
    static const struct client_handler handler = {.on_gone = on_gone};
    struct call *call = xcalloc(1, sizeof *call);
    *call = (struct call){.server = server,
                          .client = client,
                          .caller = *client_caller(client),
                          .arrived_ms = client_asked_ms(client)};
    TAILQ_INSERT_TAIL(&server->calls, call, link);
    server->call_count++;
    client_attach(client, &handler, call);
    return call;
}

static void forget_lookup(struct call *call)
{
    job_free(call->lookup.job);
    call->lookup = (struct lookup){0};
    call->has_lookup = false;
}

static void free_call(struct call *call)
{
    event_active(call->server->activity, 0, 0);
    TAILQ_REMOVE(&call->server->calls, call, link);
    call->server->call_count--;
    request_free(&call->request);
    forget_lookup(call);
    job_free(call->other_retry);
    facts_free(call->facts);
    result_free(&call->answer);
    free(call);
}

static void serve(struct call *call)
{
    call->state = CALL_SERVING;
    if (call->server->is_stopping)
        free_call(call);
    else
        handlers[call->request.op](call);
}

/* Every node's certificate gets this far, so those with no rights here share one small ration. */
static bool may_audit(struct call *call, enum quota quota)
{
    static struct ration strangers = {.what = "audit lines about callers with no rights here"};
    if (!call->verdict.allowed && !policy_may_look(call_policy(call), &call->caller).allowed)
        return ration_take(&strangers);
    return quota == QUOTA_WORK || quota_allows(&call->server->quotas, &call->caller, quota);
}

/* Returns whether a line was added. */
static bool audit(struct call *call, enum quota quota, const struct result *answer,
                  const char *note)
{
    if (!may_audit(call, quota))
        return false;
    size_t size = audit_decision(
        call->server->audit, &(struct decision){.caller = &call->caller,
                                                .request = call->is_parsed ? &call->request : NULL,
                                                .allowed = call->verdict.allowed,
                                                .rule = call->verdict.rule,
                                                .answer = answer,
                                                .note = note,
                                                .starts_nothing = answer || quota != QUOTA_WORK});
    if (call->verdict.allowed || policy_may_look(call_policy(call), &call->caller).allowed)
        quota_charge(&call->server->quotas, &call->caller, quota,
                     quota == QUOTA_WORK ? 2 * size : size); /* for its result's line too */
    return true;
}

void call_reply(struct call *call, struct reply reply)
{
    if (call->client) {
        reply_send(call->client, reply, call->request.op);
        client_end(call->client);
    }
    free_call(call);
}

struct client *call_take_client(struct call *call)
{
    struct client *client = call->client;
    free_call(call);
    return client;
}

static void send_answer(void *context, void *subject UNUSED, bool written UNUSED)
{
    struct call *call = context;
    call_reply(call, (struct reply){REPLY_RESULT, .result = call->answer});
}

static enum quota count_answer(struct call *call, const struct result *result)
{
    if (outcome_kind(result->outcome) != OUTCOME_KIND_NOT_RUN)
        return result->outcome == OUTCOME_CHANGED ? QUOTA_WORK : QUOTA_LOOKS;
    ledger_count_refusal(&call->server->ledger, result->outcome);
    return QUOTA_REFUSALS;
}

void call_answer(struct call *call, struct result result)
{
    call->answer = result;
    call->state = CALL_AWAITS_CALLBACK;
    if (audit(call, count_answer(call, &result), &result, NULL))
        audit_then(call->server->audit, send_answer, call, NULL);
    else
        send_answer(call, NULL, false);
}

void call_answer_at_once(struct call *call, struct result result)
{
    call->answer = result;
    audit(call, count_answer(call, &result), &result, NULL);
    send_answer(call, NULL, false);
}

void call_follow(struct call *call, const struct job *job, enum follow_mode mode)
{
    if (call->client)
        followers_add(call->server->scheduler->followers, call->client, &call->request, job, mode);
    free_call(call);
}

/* The job's audit line must just have been added: the queue waits until that is written. */
static void hand_in(struct call *call, struct job *job)
{
    job->arrived_ms = call->arrived_ms;
    job->file.replaces_tombstone = call->lookup.job;
    if (call->lookup.job)
        job->retried_as = strlist_copy(&call->lookup.job->retried_as);
    scheduler_add(call->server->scheduler, job);
}

void call_add_job(struct call *call, struct job *job)
{
    call->request.job = job->id;
    job->reason = xstrdup_or_null(call->request.reason);
    job->rule = xstrdup(call->verdict.rule);
    audit(call, QUOTA_WORK, NULL, NULL);
    hand_in(call, job);
    call_follow(call, job, call_follow_mode(call));
}

void call_add_tombstone(struct call *call, struct result result)
{
    struct quotas *quotas = &call->server->quotas;
    const struct job *earlier = call->lookup.job;
    if ((earlier && job_settler(earlier, SETTLERS_MAX - 1)) ||
        !quota_allows(quotas, &call->caller, QUOTA_TOMBSTONES)) {
        result_set(&result, OUTCOME_UNKNOWN,
                   "too many ids were settled by this caller, or this one by too many");
        call_answer(call, result);
        return;
    }
    quota_charge(quotas, &call->caller, QUOTA_TOMBSTONES, 1);
    count_answer(call, &result);
    struct job *job = job_new(JOB_TOMBSTONE, &call->id, &call->caller);
    job->result = result;
    for (size_t i = 0; earlier && job_settler(earlier, i); i++)
        *ARRAY_PUSH(job->others, job->other_count) = *job_settler(earlier, i);
    audit(call, QUOTA_WORK, &result, NULL);
    hand_in(call, job);
    call_follow(call, job, FOLLOW_FOR_END);
}

void call_record_renewal(struct call *call, const struct job *disable)
{
    struct job *job = job_new(JOB_TOMBSTONE, &call->id, &call->caller);
    job->hold = disable->id;
    job->result = result_saying(OUTCOME_OK, "a renewal of the disable %s", disable->id.text);
    audit(call, QUOTA_WORK, &job->result, NULL);
    call->is_audited = true;
    call->state = CALL_AWAITS_END;
    hand_in(call, job);
}

bool call_permit(struct call *call, struct verdict verdict)
{
    call->verdict = verdict;
    if (verdict.allowed)
        return true;
    struct result refusal = result_saying(OUTCOME_DENIED, "%s", verdict.why.text);
    refusal.cause = call_policy(call)->acl ? CAUSE_NONE : CAUSE_ACL_BROKEN;
    call_answer(call, refusal);
    return false;
}

bool call_permit_named(struct call *call, const char *permission)
{
    return call_permit(call, policy_has(call_policy(call), &call->caller, permission));
}

bool call_has_quota(struct call *call)
{
    if (quota_allows(&call->server->quotas, &call->caller, QUOTA_WORK))
        return true;
    call_answer(call, result_saying(OUTCOME_BUSY,
                                    "this caller has filled its share of the audit log for now"));
    return false;
}

static void on_lookup(void *context, struct lookup lookup)
{
    struct call *call = context;
    call->lookup = lookup;
    if (lookup.seems_open && call->server->scheduler->is_unsure)
        forget_lookup(call); /* which leaves JOB_UNREADABLE */
    call->has_lookup = true;
    serve(call);
}

bool call_find_job(struct call *call, struct job **job)
{
    struct reader *reader = call->server->scheduler->reader;
    *job = queue_find(call_queue(call), &call->id);
    if (*job && (*job)->kind == JOB_TOMBSTONE) {
        call->state = CALL_AWAITS_END;
        return false;
    }
    if (*job || call->lookup_is_stale)
        forget_lookup(call);
    call->lookup_is_stale = false;
    if (*job)
        return true;
    bool starts = op_makes_job(call->request.op);
    if (!call->has_lookup && starts &&
        (!call->request.job.text[0] || reader_is_new(reader, &call->id))) {
        call->lookup.found = JOB_MISSING;
        return true;
    }
    if (call->has_lookup) {
        *job = call->lookup.job;
        return true;
    }
    call->state = CALL_AWAITS_CALLBACK;
    reader_look_up(reader, &call->id, on_lookup, call);
    return false;
}

static void on_other_retry(void *context, struct lookup lookup)
{
    struct call *call = context;
    call->other_retry = lookup.job;
    call->retry_count = lookup.retry_count;
    serve(call);
}

/* A node whose disk has stalled finds none, as it must still be possible to mend it. */
bool call_find_other_retry(struct call *call)
{
    struct jobid first;
    if (call->knows_other_retry || !jobid_parse(call->request.retry_of.items[0], &first))
        return true;
    call->state = CALL_AWAITS_CALLBACK;
    job_free(call->other_retry);
    call->other_retry = NULL;
    call->knows_other_retry = true;
    reader_look_up_retry(call->server->scheduler->reader, &first, &call->request, on_other_retry,
                         call);
    return false;
}

static void on_facts(void *context, struct facts *facts)
{
    struct call *call = context;
    call->facts = facts;
    if (facts)
        serve(call);
    else
        call_answer(call, result_saying(OUTCOME_BUSY, "the facts could not be gathered in time"));
}

bool call_has_facts(struct call *call)
{
    struct server *server = call->server;
    const struct request *request = &call->request;
    if (call->facts || (request->op != OP_FACTS && !request->where.count))
        return true;
    if (config_engine(server->config)) /* so that the ledger learns what last_run will say */
        scheduler_probe(server->scheduler);
    bool wants_all = request->op == OP_FACTS && !request->names.count;
    struct survey_order order = {server->config,   &server->ledger,
                                 call_queue(call), wants_all || !facts_built_in_suffice(request),
                                 on_facts,         call};
    call->state = CALL_AWAITS_CALLBACK;
    if (!survey_start(&server->surveys, server->loop, &order))
        call_answer(call, result_saying(OUTCOME_BUSY, "too many requests are waiting for facts"));
    return false;
}

bool call_matches(struct call *call)
{
    struct result refusal;
    if (!call_has_facts(call))
        return false;
    if (facts_match(call->facts, &call->request.where, &refusal))
        return true;
    call_answer(call, refusal);
    return false;
}

void call_await_sighting(struct call *call)
{
    call->state = CALL_AWAITS_SIGHTING;
    call->probe = scheduler_probe(call->server->scheduler);
}

bool call_has_sighting(struct call *call)
{
    if (call->server->scheduler->sighting || !probe_is_needed(call->server->config, NULL))
        return true;
    call_await_sighting(call);
    return false;
}

static void on_audited(void *context, void *subject UNUSED, bool written UNUSED)
{
    serve(context);
}

bool call_is_audited(struct call *call, enum quota quota, const char *note)
{
    if (call->is_audited || !audit(call, quota, NULL, note))
        return true;
    call->is_audited = true;
    call->state = CALL_AWAITS_CALLBACK;
    audit_then(call->server->audit, on_audited, call, NULL);
    return false;
}

/* Serving one call frees no other. */
void server_on_sighting(void *context, uint64_t probe)
{
    struct server *server = context;
    for (struct call *call = TAILQ_FIRST(&server->calls), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        if (call->state == CALL_AWAITS_SIGHTING && call->probe <= probe)
            serve(call);
    }
}

static void on_resume(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct server *server = context;
    for (struct call *call = TAILQ_FIRST(&server->calls), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        if (call->state == CALL_READY)
            serve(call);
    }
}

void server_on_ended(void *context, const struct job *job)
{
    struct server *server = context;
    struct call *call;
    TAILQ_FOREACH (call, &server->calls, link) {
        if (job_retries_same(job, &call->request))
            call->knows_other_retry = false;
        if (!jobid_equal(&call->id, &job->id))
            continue;
        call->lookup_is_stale = true;
        if (call->state == CALL_AWAITS_END)
            call->state = CALL_READY;
        event_active(server->resume, 0, 0);
    }
}

static bool on_caller(void *context, struct client *client)
{
    struct server *server = context;
    struct verdict verdict = policy_may_look(&server->config->policy, client_caller(client));
    return verdict.allowed || call_permit(new_call(server, client), verdict);
}

static void on_request(void *context, struct client *client, struct request *request)
{
    struct call *call = new_call(context, client);
    call->request = *request;
    call->is_parsed = true;
    call->id = request->job.text[0] ? request->job : jobid_new();
    if (call->server->call_count > PARKED_MAX)
        call_reply(call, (struct reply){REPLY_RESULT, .result = {.outcome = OUTCOME_BUSY}});
    else
        serve(call);
}

static void on_invalid(void *context, struct client *client, const char *message)
{
    call_answer(new_call(context, client), result_saying(OUTCOME_INVALID, "%s", message));
}

static void on_change(void *context)
{
    event_active(((struct server *)context)->activity, 0, 0);
}

static void on_untrusted(void *context, const struct caller *caller, const char *cause)
{
    struct server *server = context;
    struct result refusal = result_saying(OUTCOME_UNTRUSTED, "%s", cause);
    audit_decision(server->audit, &(struct decision){caller, .answer = &refusal});
    result_free(&refusal);
    ledger_count_refusal(&server->ledger, OUTCOME_UNTRUSTED);
    on_change(server);
}

static void on_standing(void *context)
{
    queue_wake(&((struct server *)context)->scheduler->queue);
}

const struct fronts_handler server_fronts_handler = {on_caller,    on_request, on_invalid,
                                                     on_untrusted, on_change,  on_standing};

void server_start(struct server *server)
{
    TAILQ_INIT(&server->calls);
    server->resume = event_new(server->loop, -1, 0, on_resume, server);
}

void server_stop(struct server *server)
{
    server->is_stopping = true;
    surveys_free(&server->surveys);
    log_readers_free(server);
}

void server_free_calls(struct server *server)
{
    for (struct call *call = TAILQ_FIRST(&server->calls), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        free_call(call);
    }
    event_free(server->resume);
    quotas_free(&server->quotas);
}
