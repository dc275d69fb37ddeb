#include "listener/root/serve/call.h"

#include <stdlib.h>
#include <string.h>

#include "common/protocol/wire.h"
#include "listener/root/serve/audit.h"
#include "listener/root/serve/chores.h"
#include "listener/root/serve/facts.h"
#include "listener/root/serve/ledger.h"
#include "listener/root/serve/result.h"
#include "listener/root/serve/warden.h"
#include "listener/root/store/lines.h"
#include "listener/root/system/log.h"

static void (*const servers[OP_COUNT])(struct call *call) = {
    [OP_PING] = serve_ping,     [OP_STATUS] = serve_status, [OP_ACTIONS] = serve_actions,
    [OP_FACTS] = serve_facts,   [OP_START] = serve_start,   [OP_SHOW] = serve_show,
    [OP_CANCEL] = serve_cancel, [OP_HOLD] = serve_hold,     [OP_RELEASE] = serve_release,
    [OP_CRL] = serve_crl,
};

void reply_send(struct client *client, json_t *reply)
{
    json_t *line = json_pack("{si}", "v", WIRE_VERSION);
    json_object_update(line, reply);
    if (lines_is(reply, "accepted") ||
        (lines_is(reply, "result") && result_outcome(reply) != OUTCOME_DENIED))
        wire_set_text(line, "boot_id", store_boot_id());
    struct buffer bytes = {0};
    wire_format(&bytes, line);
    client_send(client, bytes.data, bytes.length);
    buffer_free(&bytes);
    json_decref(line);
    json_decref(reply);
}

struct client *call_hand_over(struct call *call)
{
    struct client *client = call->client;
    json_decref(call->request);
    json_decref(call->facts);
    free(call);
    return client;
}

/* Every node's certificate gets this far, so those with no rights here cannot fill the disk. */
static bool is_worth_auditing(const struct call *call)
{
    static struct ration ration = {.what = "audit lines about callers with no rights here"};
    return call->verdict.allowed || policy_may_look(warden_policy(), call->caller).allowed ||
           ration_take(&ration);
}

void call_answer(struct call *call, json_t *reply)
{
    enum outcome outcome = result_outcome(reply);
    if (outcome_kind(outcome) == OUTCOME_KIND_NOT_RUN)
        ledger_count_refusal(outcome);
    if (is_worth_auditing(call))
        audit_decision(call, reply);
    reply_send(call->client, reply);
    client_end(call_hand_over(call));
}

bool call_audit(const struct call *call)
{
    return audit_decision(call, NULL);
}

bool call_permit(struct call *call, struct verdict verdict)
{
    call->verdict = verdict;
    if (!verdict.allowed)
        call_answer(call, result_line(OUTCOME_DENIED, "%s", verdict.why.text));
    return verdict.allowed;
}

bool call_permit_named(struct call *call, const char *action)
{
    return call_permit(call, policy_may(warden_policy(), call->caller, action, false, NULL, NULL));
}

static void on_facts(void *context, json_t *facts)
{
    struct call *call = context;
    call->survey = NULL;
    call->facts = facts;
    if (facts)
        servers[call->op](call); /* from the top, since anything may have changed meanwhile */
    else
        call_answer(call, result_line(OUTCOME_BUSY, "the facts could not be gathered in time"));
}

static void on_gone(void *context)
{
    struct call *call = context;
    if (call->survey)
        chores_abandon(call->survey);
    call_hand_over(call);
}

bool call_has_facts(struct call *call)
{
    static const struct client_handler handler = {.on_gone = on_gone};
    bool is_facts = call->op == OP_FACTS;
    if (call->facts || (!is_facts && !json_array_size(json_object_get(call->request, "where"))))
        return true;
    bool everything = is_facts && !json_array_size(json_object_get(call->request, "names"));
    call->survey =
        chores_survey(everything || !facts_built_in_suffice(call->request), on_facts, call);
    if (call->survey) {
        client_attach(call->client, &handler, call);
        return false;
    }
    call_answer(call, result_line(OUTCOME_BUSY, "too many requests are waiting for facts"));
    return false;
}

json_t *call_mismatch(const struct call *call)
{
    return facts_judge(call->facts, json_object_get(call->request, "where"));
}

bool call_matches(struct call *call)
{
    if (!call_has_facts(call))
        return false;
    json_t *mismatch = call_mismatch(call);
    if (mismatch)
        call_answer(call, mismatch);
    return !mismatch;
}

static struct call *call_new(struct client *client)
{
    struct call *call = xcalloc(1, sizeof *call);
    call->client = client;
    call->caller = client_caller(client);
    warden_stir();
    return call;
}

bool call_greet(UNUSED void *context, struct client *client)
{
    struct verdict verdict = policy_may_look(warden_policy(), client_caller(client));
    return verdict.allowed || call_permit(call_new(client), verdict);
}

void call_refuse(UNUSED void *context, struct client *client, const char *message)
{
    call_answer(call_new(client), result_line(OUTCOME_INVALID, "%s", message));
}

void call_begin(UNUSED void *context, struct client *client, struct request *request)
{
    struct call *call = call_new(client);
    call->op = request->op;
    call->request = json_object();
    schema_write(request_fields, VARIANT(request->op), request, call->request);
    request_free(request);
    if (!jobid_parse(wire_text(call->request, "job"), &call->job))
        call->job = jobid_new();
    servers[call->op](call);
}
