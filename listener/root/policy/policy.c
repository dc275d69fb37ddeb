#include "listener/root/policy/policy.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "listener/root/config/ownership.h"
#include "listener/root/policy/params.h"

struct acl *policy_load_acl(const struct config *config, struct error *error)
{
    return ownership_check(config->acl, error) ? acl_load(config->acl, error) : NULL;
}

/* The verdicts that need no rule. Whether there is one. */
static bool settled(const struct policy *policy, const struct caller *caller,
                    struct verdict *verdict)
{
    if (caller->local)
        *verdict = (struct verdict){.allowed = true, .rule = "local request"};
    else if (!policy->acl)
        *verdict = (struct verdict){
            .why = {"this node's ACL is missing or broken, so it refuses everyone; see its log"}};
    return caller->local || !policy->acl;
}

struct verdict policy_may_look(const struct policy *policy, const struct caller *caller)
{
    struct verdict verdict;
    if (settled(policy, caller, &verdict))
        return verdict;
    return acl_judge_any(policy->acl, caller, &policy->config->groups);
}

static struct verdict judge(const struct policy *policy, struct acl_request *request)
{
    struct verdict verdict;
    if (settled(policy, request->caller, &verdict))
        return verdict;
    const struct action *action = config_action(policy->config, request->action);
    request->groups = &policy->config->groups;
    request->explicit = request->explicit || (action && action->explicit);
    return acl_judge(policy->acl, request);
}

struct verdict policy_may_try(const struct policy *policy, const struct caller *caller,
                              const char *action)
{
    const struct action *known = config_action(policy->config, action);
    struct acl_value *list = NULL;
    size_t count = 0;
    for (size_t i = 0; known && i < known->param_count; i++)
        ARRAY_PUSH(list, count)->name = known->params[i].name;
    for (const struct puppet_param *typed = puppet_params; typed->name; typed++)
        if (strcmp(action, ACTION_RUN) == 0)
            ARRAY_PUSH(list, count)->name = typed->name;
    struct acl_request request = {.caller = caller,
                                  .action = action,
                                  .any_values = true,
                                  .any_params = !known,
                                  .values = list,
                                  .value_count = count};
    struct verdict verdict = judge(policy, &request);
    free(list);
    return verdict;
}

static enum value_kind kind_of(const struct config *config, const char *action, const char *name)
{
    for (const struct puppet_param *typed = puppet_params; typed->name; typed++)
        if (strcmp(action, ACTION_RUN) == 0 && strcmp(typed->name, name) == 0)
            return typed->kind;
    const struct action *known = config_action(config, action);
    const struct param *param = known ? action_param(known, name) : NULL;
    return param ? param->kind : VALUE_TEXT;
}

struct verdict policy_may(const struct policy *policy, const struct caller *caller,
                          const char *action, bool explicit, const json_t *given,
                          const json_t *values)
{
    struct acl_value *list = NULL;
    size_t count = 0;
    /* Granting only "noop = true" must not grant a full run where the engine has no noop. */
    for (const struct puppet_param *typed = puppet_params; typed->name; typed++)
        if (strcmp(action, ACTION_RUN) == 0 && !wire_text(values, typed->name))
            *ARRAY_PUSH(list, count) =
                (struct acl_value){typed->name, typed->fallback, typed->kind};
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)values, name, value) {
        /* The node's own default environment is not the caller's choice. */
        bool unchosen = strcmp(name, ACL_ENVIRONMENT) == 0 && !wire_text(given, name);
        *ARRAY_PUSH(list, count) =
            (struct acl_value){name, unchosen ? NULL : json_string_value(value),
                               kind_of(policy->config, action, name)};
    }
    struct acl_request request = {.caller = caller,
                                  .action = action,
                                  .explicit = explicit,
                                  .values = list,
                                  .value_count = count};
    struct verdict verdict = judge(policy, &request);
    free(list);
    return verdict;
}

static void explain_missing(const struct policy *policy, const struct caller *caller,
                            const char *name, struct error *why)
{
    if (policy->config->left_out.count) {
        error_set(why, "\"%s\" may be in a broken file in actions.d; see roused --check", name);
        return;
    }
    if (strcmp(name, ACTION_RUN) == 0) {
        error_set(why, "this node has no engine: install Puppet, or give [action run] a command");
        return;
    }
    struct suggestion suggestion = {.word = name};
    for (size_t i = 0; i < policy->config->action_count; i++) {
        const char *candidate = policy->config->actions[i].name;
        if (policy_may_try(policy, caller, candidate).allowed)
            text_suggest(&suggestion, candidate);
    }
    error_set(why, "this node has no action \"%s\"%s", name, suggestion.text);
}

struct admission policy_admit(const struct policy *policy, const struct caller *caller,
                              const char *action, const json_t *given)
{
    struct admission admission = {.outcome = OUTCOME_DENIED,
                                  .verdict = policy_may_try(policy, caller, action),
                                  .action = config_action(policy->config, action)};
    if (!admission.verdict.allowed)
        return admission;
    admission.outcome = OUTCOME_INVALID;
    if (!admission.action) {
        if (policy->config->left_out.count && strcmp(action, ACTION_RUN) == 0)
            admission.outcome = OUTCOME_BUSY;
        explain_missing(policy, caller, action, &admission.verdict.why);
        return admission;
    }
    json_t *values = params_resolve(admission.action, given, &admission.verdict.why);
    if (!values)
        return admission;
    admission.verdict = policy_may(policy, caller, action, false, given, values);
    admission.outcome = admission.verdict.allowed ? OUTCOME_OK : OUTCOME_DENIED;
    if (admission.verdict.allowed)
        admission.values = values;
    else
        json_decref(values);
    return admission;
}
