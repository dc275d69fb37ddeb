/* The ACL's verdict on a request. Order does not matter, a deny wins, and the default denies. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/units.h"
#include "listener/root/policy/acl.h"
#include "listener/root/policy/acl_classic.h"

bool acl_pattern_matches(const char *who, const struct caller *caller)
{
    if (text_starts(who, ACL_ROLE_PREFIX))
        return caller->role[0] && text_glob(who + strlen(ACL_ROLE_PREFIX), caller->role, true);
    return text_glob(who, caller->name, true);
}

static bool covers_caller(const struct acl_rule *rule, const struct caller *caller)
{
    for (size_t i = 0; i < rule->who.count; i++)
        if (acl_pattern_matches(rule->who.items[i], caller))
            return true;
    return !rule->who.count;
}

bool acl_rule_covers_node(const struct acl_rule *rule, const struct strlist *groups)
{
    for (size_t i = 0; i < rule->groups.count; i++) {
        const char *group = rule->groups.items[i];
        if (strcmp(group, "all") == 0 || strcmp(group, "*") == 0 ||
            strlist_has_nocase(groups, group))
            return true;
    }
    return !rule->groups.count;
}

static bool covers_action(const struct acl_rule *rule, const struct acl_request *request)
{
    bool star_counts = !rule->allows || !request->explicit;
    return !rule->actions.count || strlist_has_nocase(&rule->actions, request->action) ||
           (star_counts && strlist_has(&rule->actions, "*"));
}

static bool applies(const struct acl_rule *rule, const struct acl_request *request)
{
    return covers_caller(rule, request->caller) && acl_rule_covers_node(rule, request->groups) &&
           covers_action(rule, request);
}

static const char *normal_form(const char *text, enum value_kind kind)
{
    bool on;
    struct error ignored;
    if (kind != VALUE_SWITCH || !units_switch(text, &on, &ignored))
        return text;
    return on ? "true" : "false";
}

static bool is_listed(const struct strlist *patterns, const char *text, enum value_kind kind)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (text_glob(normal_form(patterns->items[i], kind), normal_form(text, kind),
                      kind == VALUE_TAGS))
            return true;
    return false;
}

/*
 * An allow must list every element of a list. A deny need list only one, and looks between the
 * commas of any value, since the program may.
 */
static bool value_matches(const struct acl_rule *rule, const struct acl_narrowing *narrowing,
                          const struct acl_value *value)
{
    bool any = is_listed(&narrowing->values, value->text, value->kind);
    if (rule->allows && value->kind != VALUE_LIST && value->kind != VALUE_TAGS)
        return any;
    bool all = true;
    char *copy = xstrdup(value->text);
    for (char *rest = copy; rest;) {
        char *element = strsep(&rest, ",");
        all = all && is_listed(&narrowing->values, element, value->kind);
        any = any || is_listed(&narrowing->values, text_trim(element), value->kind);
    }
    free(copy);
    return rule->allows ? all : any;
}

static const struct acl_value *find_value(const struct acl_request *request, const char *name)
{
    for (size_t i = 0; i < request->value_count; i++)
        if (strcmp(request->values[i].name, name) == 0)
            return &request->values[i];
    return NULL;
}

const struct acl_narrowing *acl_find_narrowing(const struct acl_rule *rule, const char *param)
{
    for (size_t i = 0; i < rule->narrowing_count; i++)
        if (strcmp(rule->narrowings[i].param, param) == 0)
            return &rule->narrowings[i];
    return NULL;
}

static bool narrowing_matches(const struct acl_rule *rule, const struct acl_narrowing *narrowing,
                              const struct acl_request *request)
{
    const struct acl_value *value = find_value(request, narrowing->param);
    if (value && value->text && !request->any_values)
        return value_matches(rule, narrowing, value);
    if (strcmp(narrowing->param, ACL_ENVIRONMENT) == 0)
        return rule->allows;
    /* Asked about any values, a deny counts only if none could get past it. */
    if (request->any_values && (value || request->any_params))
        return rule->allows || strlist_has(&narrowing->values, "*");
    return !value || !rule->allows;
}

/* The first parameter that keeps an applying rule from matching, or NULL. */
static const char *first_misfit(const struct acl_rule *rule, const struct acl_request *request)
{
    for (size_t i = 0; i < rule->narrowing_count; i++)
        if (!narrowing_matches(rule, &rule->narrowings[i], request))
            return rule->narrowings[i].param;
    const struct acl_value *environment =
        request->any_values ? NULL : find_value(request, ACL_ENVIRONMENT);
    if (rule->allows && environment && environment->text &&
        !acl_find_narrowing(rule, ACL_ENVIRONMENT))
        return ACL_ENVIRONMENT;
    return NULL;
}

static struct verdict decided_by(const struct acl *acl, const struct acl_rule *rule,
                                 const struct acl_request *request)
{
    struct verdict verdict = {.allowed = rule->allows};
    snprintf(verdict.rule, sizeof verdict.rule, "%s:%d [%s %s]", acl->file, rule->line,
             rule->allows ? "allow" : "deny", rule->name);
    if (!rule->allows)
        error_set(&verdict.why, "the rule [deny %s] refuses \"%s\" to %s", rule->name,
                  request->action, request->caller->name);
    return verdict;
}

static void explain_misfit(const struct acl_rule *rule, const struct acl_request *request,
                           struct error *why)
{
    const char *param = first_misfit(rule, request);
    const struct acl_narrowing *narrowing = acl_find_narrowing(rule, param);
    if (!narrowing) {
        error_set(why, "%s may not choose the environment: [allow %s] has no param.environment",
                  request->caller->name, rule->name);
        return;
    }
    char *values = strlist_join(&narrowing->values, ", ");
    error_set(why, "[allow %s] lets %s use \"%s\" only with %s = %s", rule->name,
              request->caller->name, request->action, param, values);
    free(values);
}

static void explain_default(const struct acl_request *request, struct error *why)
{
    if (request->explicit)
        error_set(why, "no rule allows %s \"%s\" on this node (it must be named; * leaves it out)",
                  request->caller->name, request->action);
    else
        error_set(why, "no rule allows %s \"%s\" on this node", request->caller->name,
                  request->action);
}

static struct verdict judge_classic(const struct acl *acl, const struct acl_request *request)
{
    struct verdict verdict = {0};
    const struct acl_classic_entry *entry = classic_match(acl, request->caller);
    const struct acl_value *environment = find_value(request, ACL_ENVIRONMENT);
    if (!entry || strcmp(request->action, "run") != 0) {
        explain_default(request, &verdict.why);
    } else if (entry->allows && !request->any_values && environment && environment->text) {
        error_set(&verdict.why, "a namespaceauth.conf cannot grant the choice of environment");
    } else {
        verdict.allowed = entry->allows;
        snprintf(verdict.rule, sizeof verdict.rule, "%s:%d %s %s", acl->file, entry->line,
                 entry->allows ? "allow" : "deny", entry->pattern);
        error_set(&verdict.why, "\"deny %s\" refuses %s", entry->pattern, request->caller->name);
    }
    return verdict;
}

struct verdict acl_judge(const struct acl *acl, const struct acl_request *request)
{
    if (acl->classic_count)
        return judge_classic(acl, request);
    const struct acl_rule *allow = NULL;
    const struct acl_rule *near_miss = NULL;
    for (size_t i = 0; i < acl->rule_count; i++) {
        const struct acl_rule *rule = &acl->rules[i];
        if (!applies(rule, request))
            continue;
        bool matches = !first_misfit(rule, request);
        if (matches && !rule->allows)
            return decided_by(acl, rule, request);
        if (matches && !allow)
            allow = rule;
        if (rule->allows && !near_miss)
            near_miss = rule;
    }
    if (allow)
        return decided_by(acl, allow, request);
    struct verdict verdict = {0};
    if (near_miss)
        explain_misfit(near_miss, request, &verdict.why);
    else
        explain_default(request, &verdict.why);
    return verdict;
}

struct verdict acl_judge_any(const struct acl *acl, const struct caller *caller,
                             const struct strlist *groups)
{
    struct acl_request request = {.caller = caller,
                                  .groups = groups,
                                  .action = "run",
                                  .any_values = true,
                                  .any_params = true};
    struct verdict verdict = acl_judge(acl, &request);
    for (size_t i = 0; i < acl->rule_count && !verdict.allowed; i++) {
        const struct acl_rule *rule = &acl->rules[i];
        if (!rule->allows || !covers_caller(rule, caller) || !acl_rule_covers_node(rule, groups))
            continue;
        /* Asked as a name, "*" stands for an action that no deny names. */
        for (size_t j = 0; j < rule->actions.count && !verdict.allowed; j++) {
            request.action = rule->actions.items[j];
            verdict = acl_judge(acl, &request);
        }
    }
    if (!verdict.allowed)
        error_set(&verdict.why, "the ACL allows %s nothing on this node", caller->name);
    return verdict;
}

bool acl_granted_values(const struct acl *acl, const struct acl_request *request, const char *param,
                        struct strlist *values)
{
    bool needs_grant = strcmp(param, ACL_ENVIRONMENT) == 0;
    for (size_t i = 0; i < acl->rule_count; i++) {
        const struct acl_rule *rule = &acl->rules[i];
        if (!rule->allows || !applies(rule, request))
            continue;
        const struct acl_narrowing *narrowing = acl_find_narrowing(rule, param);
        if (!narrowing && !needs_grant)
            return false;
        for (size_t j = 0; narrowing && j < narrowing->values.count; j++)
            if (!strlist_has(values, narrowing->values.items[j]))
                strlist_add(values, narrowing->values.items[j]);
    }
    return needs_grant || !acl->classic_count;
}
