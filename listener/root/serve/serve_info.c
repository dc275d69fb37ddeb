/* ping, status, actions and facts: the node describes itself. */
#include <stdlib.h>

#include "build_settings.h"
#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "listener/root/engine/agent.h"
#include "listener/root/engine/locks.h"
#include "listener/root/policy/names.h"
#include "listener/root/serve/hold.h"
#include "listener/root/serve/ledger.h"
#include "listener/root/serve/queue.h"
#include "listener/root/serve/result.h"
#include "listener/root/serve/run.h"
#include "listener/root/serve/warden.h"

#define RUNNING_LISTED_MAX 100
#define WAITING_LISTED_MAX 16

static bool may_look(struct call *call)
{
    return call_permit(call, policy_may_look(warden_policy(), call->caller)) && call_matches(call);
}

static void answer(struct call *call, json_t *info, const char *message)
{
    json_t *result = result_new(OUTCOME_OK);
    wire_set_text(result, "message", message);
    json_object_set_new(result, "info", info);
    call_answer(call, result);
}

static json_t *list_of(const struct strlist *texts)
{
    json_t *list = json_array();
    for (size_t i = 0; i < texts->count; i++)
        json_array_append_new(list, json_string(texts->items[i]));
    return list;
}

static json_t *basic_info(const struct call *call)
{
    return json_pack("{ss ss sI}", "version", ROUSE_VERSION, "caller", call->caller->name, "now_at",
                     (json_int_t)clock_wall_ms());
}

void serve_ping(struct call *call)
{
    if (may_look(call))
        answer(call, basic_info(call), NULL);
}

static json_t *describe_job(const struct job *job)
{
    json_t *description = json_pack("{ss ss ss}", "job", job->id.text, "action", job->action,
                                    "caller", job->caller.name);
    int64_t due_ms = job->due_ms - clock_steady_ms();
    if (job->run)
        wire_set_number(description, "age_ms", clock_wall_ms() - job->run->started_at);
    else if (due_ms > 0)
        wire_set_number(description, "due_ms", due_ms);
    return description;
}

static json_t *list_jobs(bool running, size_t most)
{
    json_t *list = json_array();
    const struct job *job;
    TAILQ_FOREACH (job, queue_jobs(), link)
        if ((job->run != NULL) == running && json_array_size(list) < most)
            json_array_append_new(list, describe_job(job));
    return list;
}

/* Whether cron, say, is converging the node. */
static bool others_are_running(void)
{
    struct error why;
    struct locks locks = locks_for_hold(warden_config());
    return locks_probe(&locks, &why) == LOCKS_BUSY;
}

static void add_state(json_t *info)
{
    struct error message;
    const struct puppet *puppet = config_engine(warden_config());
    bool disabled = puppet && agent_disabled_by_other(puppet, &message);
    json_t *running = list_jobs(true, RUNNING_LISTED_MAX);
    const char *state = "held";
    if (!hold_job() && (json_array_size(running) || others_are_running()))
        state = "running";
    else if (!hold_job() && !disabled)
        state = "idle";
    wire_set_text(info, "state", state);
    json_object_set_new(info, "running", running);
    wire_set_number(info, "waiting", (int64_t)queue_waiting_count());
    json_object_set_new(info, "queue", list_jobs(false, WAITING_LISTED_MAX));
    wire_set_text(info, "disabled", disabled ? message.text : NULL);
    if (hold_job())
        json_object_set_new(info, "hold", hold_describe());
}

void serve_status(struct call *call)
{
    if (!may_look(call))
        return;
    json_t *info = basic_info(call);
    add_state(info);
    json_object_set_new(info, "groups", list_of(&warden_config()->groups));
    wire_set_number(info, "cert_expires_at", fronts_identity(warden_fronts())->cert_expires_at);
    const struct identity *identity = fronts_identity(warden_fronts());
    json_t *crls = json_array();
    for (size_t i = 0; i < identity->crl_count; i++)
        json_array_append_new(crls,
                              json_pack("{ss sI}", "ca_key", identity->crls[i].ca_key, "issued_at",
                                        (json_int_t)identity->crls[i].issued_at));
    json_object_set_new(info, "crls", crls);
    if (identity->crl_expires_at)
        wire_set_number(info, "crl_expires_at", fronts_identity(warden_fronts())->crl_expires_at);
    json_t *troubles = warden_troubles();
    if (json_array_size(troubles))
        json_object_set(info, "trouble", troubles);
    json_decref(troubles);
    json_t *last = ledger_last_run();
    if (last) {
        wire_set_number(last, "age_ms", clock_wall_ms() - wire_number(last, "ended_at", 0));
        json_object_del(last, "ended_at");
        json_object_set_new(info, "last_run", last);
    }
    answer(call, info, NULL);
}

static json_t *describe_param(const struct call *call, const struct action *action,
                              const struct param *param)
{
    json_t *description =
        json_pack("{ss ss sb ss*}", "name", param->name, "pattern", param->pattern, "required",
                  !param->optional && !param->fallback, "default", param->fallback);
    struct acl_request request = {.caller = call->caller,
                                  .groups = &warden_config()->groups,
                                  .action = action->name,
                                  .explicit = action->explicit};
    struct strlist granted = {0};
    if (!call->caller->local &&
        acl_granted_values(warden_policy()->acl, &request, param->name, &granted))
        json_object_set_new(description, "allowed", list_of(&granted));
    strlist_free(&granted);
    return description;
}

static json_t *describe_action(const struct call *call, const struct action *action)
{
    json_t *params = json_array();
    for (size_t i = 0; i < action->param_count; i++)
        json_array_append_new(params, describe_param(call, action, &action->params[i]));
    return json_pack("{ss ss so sb sb sb sI ss* ss*}", "name", action->name, "description",
                     action->description ? action->description : "", "params", params, "explicit",
                     action->explicit, "exclusive", action->exclusive, "needs_reason",
                     action->needs_reason, "timeout_ms", (json_int_t)action->timeout_ms, "parallel",
                     action->parallel, "max_fail", action->max_fail);
}

void serve_actions(struct call *call)
{
    if (!may_look(call))
        return;
    const struct policy *policy = warden_policy();
    json_t *actions = json_array();
    for (size_t i = 0; i < policy->config->action_count; i++) {
        const struct action *action = &policy->config->actions[i];
        if (policy_may_try(policy, call->caller, action->name).allowed)
            json_array_append_new(actions, describe_action(call, action));
    }
    json_t *also = json_array();
    for (const char *const *name = built_in_actions; *name; name++)
        if (policy_may(policy, call->caller, *name, false, NULL, NULL).allowed)
            json_array_append_new(also, json_string(*name));
    answer(call, json_pack("{so so}", "actions", actions, "also", also), NULL);
}

void serve_facts(struct call *call)
{
    if (!call_permit_named(call, "facts") || !call_matches(call))
        return;
    json_t *all = json_object_get(call->facts, "facts");
    const json_t *names = json_object_get(call->request, "names");
    json_t *facts = json_array_size(names) ? json_object() : json_incref(all);
    for (size_t i = 0; i < json_array_size(names); i++) {
        char *name = text_lower(xstrdup(json_string_value(json_array_get(names, i))));
        wire_set_text(facts, name, wire_text(all, name));
        free(name);
    }
    answer(call, json_pack("{so}", "facts", facts), wire_text(call->facts, "problems"));
}
