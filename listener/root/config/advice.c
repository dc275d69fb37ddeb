#include "listener/root/config/advice.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "listener/root/config/accounts.h"
#include "listener/root/config/program.h"
#include "listener/root/policy/command.h"
#include "listener/root/policy/names.h"
#include "listener/root/policy/params.h"

static void check_program(const struct config *config, const struct action *action, uid_t runs_as,
                          struct strlist *faults, struct strlist *warnings)
{
    struct error error = {"Puppet is not installed; name it as \"program\" under [puppet]"};
    const char *program = action->engine ? config->puppet.program : action->command.items[0];
    char *path = program ? program_locate(program, &error) : NULL;
    if (!path)
        strlist_take(warnings, xasprintf("%s: %s", action->origin, error.text));
    else if (!program_is_trusted(path, &action->command, action->directory, runs_as, &error))
        strlist_take(errno == ENOENT ? warnings : faults,
                     xasprintf("%s: %s", action->origin, error.text));
    free(path);
}

static void check_text(const struct action *action, struct strlist *warnings)
{
    if (action->misreading)
        strlist_add(warnings, action->misreading);
    if (command_feeds_shell(action) && !action->explicit)
        strlist_take(warnings, xasprintf("%s: a parameter becomes part of a shell script; pass "
                                         "it after the script, and use \"$1\"",
                                         action->origin));
}

static uid_t check_user(const struct action *action, struct strlist *faults)
{
    struct account account = {0};
    struct error error;
    if (action->user && !account_find(&account, action->user, &error))
        strlist_take(faults, xasprintf("%s: %s", action->origin, error.text));
    uid_t uid = account.uid;
    account_free(&account);
    return uid;
}

void advice_on_actions(const struct config *config, struct strlist *faults,
                       struct strlist *warnings)
{
    for (size_t i = 0; i < config->policy.action_count; i++) {
        const struct action *action = &config->policy.actions[i];
        check_program(config, action, check_user(action, faults), faults, warnings);
        check_text(action, warnings);
    }
}

void advice_on_actions_alone(const struct config *config, struct strlist *warnings)
{
    for (size_t i = 0; i < config->policy.action_count; i++) {
        check_user(&config->policy.actions[i], warnings);
        check_text(&config->policy.actions[i], warnings);
    }
}

/* Every agent's certificate is a valid client certificate, and its neighbours' look like ours. */
static bool admits_nodes(const char *who, const struct caller *node)
{
    if (text_made_of(who, "*."))
        return true;
    return node->name[0] && strpbrk(who, "*=") && acl_pattern_matches(who, node);
}

static void warn_of_nodes(const struct acl *acl, int line, const char *who,
                          struct strlist *warnings)
{
    strlist_take(warnings, xasprintf("%s:%d: \"%s\" also matches ordinary nodes, so any one of "
                                     "them can trigger the others",
                                     acl->file, line, who));
}

/* Whether an action of the rule has the parameter and, unless it is NULL, would take the value. */
static bool some_action_takes(const struct policy *policy, const struct acl_rule *rule,
                              const char *name, const char *value)
{
    bool any = !rule->actions.count || strlist_has(&rule->actions, "*");
    for (size_t i = 0; i < policy->action_count; i++) {
        const struct param *param = action_param(&policy->actions[i], name);
        if (!param || !(any || strlist_has(&rule->actions, policy->actions[i].name)))
            continue;
        struct error ignored;
        char *normal = value ? params_normalise(param, value, &ignored) : NULL;
        bool takes = !value || normal;
        free(normal);
        if (takes)
            return true;
    }
    return false;
}

static void check_narrowing(const struct acl *acl, const struct policy *policy,
                            const struct acl_rule *rule, const struct acl_narrowing *narrowing,
                            struct strlist *warnings)
{
    if (!some_action_takes(policy, rule, narrowing->param, NULL)) {
        strlist_take(warnings,
                     xasprintf("%s:%d: no action of this rule has a parameter \"%s\" on this node",
                               acl->file, narrowing->line, narrowing->param));
        return;
    }
    for (size_t i = 0; i < narrowing->values.count; i++) {
        const char *value = narrowing->values.items[i];
        if (!strchr(value, '*') && !some_action_takes(policy, rule, narrowing->param, value))
            strlist_take(warnings,
                         xasprintf("%s:%d: no action of this rule takes %s=%s on this node",
                                   acl->file, narrowing->line, narrowing->param, value));
    }
}

static void check_references(const struct acl *acl, const struct policy *policy,
                             const struct acl_rule *rule, struct strlist *warnings)
{
    for (size_t i = 0; i < rule->actions.count; i++) {
        const char *name = rule->actions.items[i];
        if (strcmp(name, "*") == 0 || name_is_built_in(name) || policy_action(policy, name))
            continue;
        if (rule->allows && name_only_looks(name))
            continue;
        struct suggestion suggestion = {.word = name};
        for (size_t j = 0; j < policy->action_count; j++)
            text_suggest(&suggestion, policy->actions[j].name);
        strlist_take(warnings, xasprintf("%s:%d: this node has no action \"%s\"%s", acl->file,
                                         rule->line, name, suggestion.text));
    }
    for (size_t i = 0; i < rule->narrowing_count; i++)
        check_narrowing(acl, policy, rule, &rule->narrowings[i], warnings);
}

/* Such a rule reads as "may only preview", and is not. */
static void check_preview(const struct acl *acl, const struct acl_rule *rule,
                          struct strlist *warnings)
{
    const struct acl_narrowing *environment = acl_find_narrowing(rule, ACL_ENVIRONMENT);
    const struct acl_narrowing *noop = acl_find_narrowing(rule, "noop");
    if (rule->allows && environment && noop)
        strlist_take(warnings,
                     xasprintf("%s:%d: whoever can push to these environments is root here, "
                               "whatever param.noop says: Puppet enforces a resource with "
                               "\"noop => false\" even in a noop run",
                               acl->file, environment->line));
}

void advice_on_acl(const struct acl *acl, const struct policy *policy, const struct caller *node,
                   struct strlist *warnings)
{
    bool allows_anyone = false;
    for (size_t i = 0; i < acl->rule_count; i++) {
        const struct acl_rule *rule = &acl->rules[i];
        allows_anyone = allows_anyone || rule->allows;
        for (size_t j = 0; rule->allows && j < rule->who.count; j++)
            if (admits_nodes(rule->who.items[j], node))
                warn_of_nodes(acl, rule->line, rule->who.items[j], warnings);
        check_preview(acl, rule, warnings);
        if (policy && acl_rule_covers_node(rule, &policy->groups))
            check_references(acl, policy, rule, warnings);
    }
    for (size_t i = 0; i < acl->classic_count; i++) {
        const struct acl_classic_entry *entry = &acl->classic[i];
        allows_anyone = allows_anyone || entry->allows;
        bool is_range = entry->is_network && entry->network.bits < 128;
        if (entry->allows && (is_range || admits_nodes(entry->pattern, node)))
            warn_of_nodes(acl, entry->line, entry->pattern, warnings);
    }
    if (!allows_anyone)
        strlist_take(warnings, xasprintf("%s: nobody is allowed anything yet; add an [allow NAME] "
                                         "with who, groups and actions",
                                         acl->file));
}
