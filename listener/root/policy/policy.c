#include "listener/root/policy/policy.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "listener/root/policy/names.h"
#include "listener/root/policy/params.h"

const struct action *policy_action(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->action_count; i++)
        if (strcmp(policy->actions[i].name, name) == 0)
            return &policy->actions[i];
    return NULL;
}

/* Whether the verdict needs no rule, in which case it is filled in. */
static bool is_foregone(const struct policy *policy, const struct caller *caller,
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
    if (is_foregone(policy, caller, &verdict))
        return verdict;
    return acl_judge_any(policy->acl, caller, &policy->groups);
}

static struct verdict judge(const struct policy *policy, struct acl_request *request)
{
    struct verdict verdict;
    if (is_foregone(policy, request->caller, &verdict))
        return verdict;
    const struct action *action = policy_action(policy, request->action);
    request->groups = &policy->groups;
    request->explicit = request->explicit ||
                        (action ? action->explicit : name_is_added_permission(request->action));
    return acl_judge(policy->acl, request);
}

struct verdict policy_may_try(const struct policy *policy, const struct caller *caller,
                              const char *action)
{
    const struct action *known = policy_action(policy, action);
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

static enum value_kind kind_of(const struct policy *policy, const char *action, const char *name)
{
    for (const struct puppet_param *typed = puppet_params; typed->name; typed++)
        if (strcmp(action, ACTION_RUN) == 0 && strcmp(typed->name, name) == 0)
            return typed->kind;
    const struct action *known = policy_action(policy, action);
    const struct param *param = known ? action_param(known, name) : NULL;
    return param ? param->kind : VALUE_TEXT;
}

struct verdict policy_may(const struct policy *policy, const struct caller *caller,
                          const char *action, bool explicit, const struct strmap *given,
                          const struct strmap *values)
{
    struct acl_value *list = NULL;
    size_t count = 0;
    /* Granting only "noop = true" must not grant a full run where the engine has no noop. */
    for (const struct puppet_param *typed = puppet_params; typed->name; typed++)
        if (strcmp(action, ACTION_RUN) == 0 && !strmap_get(values, typed->name))
            *ARRAY_PUSH(list, count) =
                (struct acl_value){typed->name, typed->fallback, typed->kind};
    for (size_t i = 0; values && i < values->count; i++) {
        const char *name = values->items[i].name;
        /* The node's own default environment is not the caller's choice. */
        bool unchosen = strcmp(name, ACL_ENVIRONMENT) == 0 && !strmap_get(given, name);
        *ARRAY_PUSH(list, count) = (struct acl_value){
            name, unchosen ? NULL : values->items[i].value, kind_of(policy, action, name)};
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
    if (policy->incomplete) {
        error_set(why, "\"%s\" may be in a broken file in actions.d; see roused --check", name);
        return;
    }
    if (strcmp(name, ACTION_RUN) == 0) {
        error_set(why, "this node has no engine: install Puppet, or give [action run] a command");
        return;
    }
    struct suggestion suggestion = {.word = name};
    for (size_t i = 0; i < policy->action_count; i++) {
        const char *candidate = policy->actions[i].name;
        if (policy_may_try(policy, caller, candidate).allowed)
            text_suggest(&suggestion, candidate);
    }
    error_set(why, "this node has no action \"%s\"%s", name, suggestion.text);
}

struct ruling policy_judge(const struct policy *policy, const struct caller *caller,
                           const char *action, const struct strmap *given)
{
    struct ruling ruling = {.outcome = OUTCOME_DENIED,
                            .verdict = policy_may_try(policy, caller, action),
                            .action = policy_action(policy, action)};
    if (!ruling.verdict.allowed)
        return ruling;
    ruling.outcome = OUTCOME_INVALID;
    if (!ruling.action) {
        if (policy->incomplete && strcmp(action, ACTION_RUN) == 0)
            ruling.outcome = OUTCOME_BUSY;
        explain_missing(policy, caller, action, &ruling.verdict.why);
        return ruling;
    }
    if (!params_resolve(ruling.action, given, &ruling.values, &ruling.verdict.why))
        return ruling;
    ruling.verdict = policy_may(policy, caller, action, false, given, &ruling.values);
    ruling.outcome = ruling.verdict.allowed ? OUTCOME_OK : OUTCOME_DENIED;
    if (!ruling.verdict.allowed)
        strmap_free(&ruling.values);
    return ruling;
}

struct verdict policy_has(const struct policy *policy, const struct caller *caller,
                          const char *permission)
{
    struct verdict refusal = {0};
    if (!policy_action(policy, permission))
        return policy_may(policy, caller, permission, false, NULL, NULL);
    error_set(&refusal.why, "nobody has the permission \"%s\" here, as an action has that name",
              permission);
    return refusal;
}

void policy_judge_extras(const struct policy *policy, const struct caller *caller, bool diff,
                         bool enforce, struct ruling *ruling)
{
    struct verdict verdict = ruling->verdict;
    if (verdict.allowed && diff)
        verdict = policy_has(policy, caller, PERMISSION_DIFF);
    if (verdict.allowed && enforce)
        verdict = policy_has(policy, caller, PERMISSION_ENFORCE);
    if (ruling->verdict.allowed && !verdict.allowed) {
        strmap_free(&ruling->values);
        *ruling = (struct ruling){OUTCOME_DENIED, .verdict = verdict};
    }
}

bool policy_may_make_jobs(const struct policy *policy, const struct caller *caller)
{
    for (size_t i = 0; i < policy->action_count; i++)
        if (policy_may_try(policy, caller, policy->actions[i].name).allowed)
            return true;
    return policy_may_try(policy, caller, ACTION_RUN).allowed ||
           policy_has(policy, caller, PERMISSION_HOLD).allowed ||
           policy_has(policy, caller, PERMISSION_DISABLE).allowed ||
           policy_has(policy, caller, PERMISSION_RELEASE_ANY).allowed;
}
