#include "listener/ctl/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/words.h"
#include "listener/ctl/agent_check.h"
#include "listener/root/config/advice.h"
#include "listener/root/fronts/fronts.h"
#include "listener/root/policy/names.h"
#include "listener/root/policy/params.h"

static void print_line(FILE *stream, const char *prefix, const char *text)
{
    struct buffer line = {0};
    text_escape(&line, text, strlen(text), "");
    fprintf(stream, "%s%s\n", prefix, buffer_text(&line));
    buffer_free(&line);
}

static int broken(const struct error *error)
{
    print_line(stderr, "", error->text);
    return EXIT_BROKEN;
}

static int conclude(const char *path, struct strlist *faults, struct strlist *warnings)
{
    for (size_t i = 0; i < faults->count; i++)
        print_line(stderr, "", faults->items[i]);
    for (size_t i = 0; i < warnings->count; i++)
        print_line(stderr, "warning: ", warnings->items[i]);
    int status = faults->count ? EXIT_BROKEN : EXIT_SUCCESS;
    if (status == EXIT_SUCCESS)
        printf("%s: ok\n", path);
    strlist_free(faults);
    strlist_free(warnings);
    return status;
}

static struct config *load(const char *path, struct error *error)
{
    struct strlist sources = {0};
    struct config *config = config_load(path, &sources, error);
    strlist_free(&sources);
    return config;
}

/* A broker that is down is no fault of this configuration. */
static void check_broker(const struct fronts_settings *settings, const struct identity *identity,
                         struct strlist *faults, struct strlist *warnings)
{
    struct broker_info state;
    struct error error;
    if (!fronts_check_broker(settings, identity, &state, &error))
        strlist_add(faults, error.text);
    else if (state.connected)
        print_line(stdout, "the broker accepts this node: ", state.server);
    else
        strlist_take(warnings, xasprintf("no connection to the broker: %s", state.problem));
    schema_free(broker_info_fields, &state);
    if (settings->allow_from.count && !strlist_has_nocase(&settings->allow_from, ALLOW_FROM_BROKER))
        strlist_add(warnings, "allow_from keeps out all who come through the broker; add the word "
                              "\"broker\" to it");
}

int check_config(const char *path)
{
    struct error error;
    struct config *config = load(path, &error);
    if (!config)
        return broken(&error);
    struct strlist faults = {0};
    struct strlist warnings = {0};
    struct identity identity = {0};
    config->policy.acl = config_load_acl(config, &error);
    if (!config->policy.acl)
        strlist_add(&faults, error.text);
    advice_on_actions(config, &faults, &warnings);
    if (!fronts_check(&config->fronts, &identity, &warnings, &error))
        strlist_add(&faults, error.text);
    else if (config->fronts.broker.urls.count)
        check_broker(&config->fronts, &identity, &faults, &warnings);
    agent_check(config, &faults, &warnings);
    struct caller node = identity_as_caller(&identity);
    if (config->policy.acl)
        advice_on_acl(config->policy.acl, &config->policy, &node, &warnings);
    config_free(config);
    return conclude(path, &faults, &warnings);
}

int check_acl_file(const char *path)
{
    struct error error;
    struct textfile file;
    if (!textfile_open(&file, path, &error))
        return broken(&error);
    struct acl *acl = acl_read(&file, &error);
    textfile_close(&file);
    if (!acl)
        return broken(&error);
    struct strlist warnings = {0};
    advice_on_acl(acl, NULL, &(struct caller){0}, &warnings);
    acl_free(acl);
    return conclude(path, &(struct strlist){0}, &warnings);
}

int check_action_file(const char *path)
{
    struct error error;
    struct ini ini;
    struct config *config = config_new(path);
    bool ok = ini_load(&ini, path, &error) && config_add_actions(config, &ini, &error);
    struct strlist warnings = {0};
    if (ok)
        advice_on_actions_alone(config, &warnings);
    ini_free(&ini);
    config_free(config);
    return ok ? conclude(path, &(struct strlist){0}, &warnings) : broken(&error);
}

static bool read_caller(const struct explain_question *question, struct caller *caller,
                        struct error *error)
{
    snprintf(caller->name, sizeof caller->name, "%s", question->words[0]);
    text_lower(caller->name);
    snprintf(caller->role, sizeof caller->role, "%s", question->role ? question->role : "");
    struct in6_addr address;
    if (!question->address)
        return true;
    if (strcmp(question->address, ALLOW_FROM_BROKER) == 0)
        caller->address = (struct address_text){CALLER_BROKERED};
    else if (address_parse(question->address, &address))
        caller->address = address_format(&address);
    else
        return error_set(error, "--from: \"%s\" is not an address", question->address);
    return true;
}

static bool is_explicit_stock_action(const char *name)
{
    static const char *const names[] = {"health", "logs",     "package", "package-info",
                                        "reboot", "resource", "shell"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* One ACL goes to every node, so an action that this one lacks is judged on the rules alone. */
static struct ruling judge(const struct policy *policy, const struct caller *caller,
                           const char *action, const struct strmap *params)
{
    if (policy_action(policy, action))
        return policy_judge(policy, caller, action, params);
    bool looks = name_only_looks(action);
    bool explicit = is_explicit_stock_action(action);
    if (!looks && !name_is_built_in(action))
        fprintf(stderr, "warning: this node has no action \"%s\"; judging by the rules alone\n",
                action);
    struct verdict verdict = looks ? policy_may_look(policy, caller)
                                   : policy_may(policy, caller, action, explicit, params, params);
    return (struct ruling){.outcome = verdict.allowed ? OUTCOME_OK : OUTCOME_DENIED,
                           .verdict = verdict};
}

static int print_verdict(const struct ruling *ruling)
{
    const struct verdict *verdict = &ruling->verdict;
    if (ruling->outcome == OUTCOME_OK) {
        print_line(stdout, "allow: ", verdict->rule);
        return EXIT_SUCCESS;
    }
    if (ruling->outcome == OUTCOME_INVALID)
        puts("deny: the request is invalid");
    else
        print_line(stdout, "deny: ", verdict->rule[0] ? verdict->rule : "no rule allows it");
    print_line(stdout, "  ", verdict->why.text);
    return EXIT_FAILURE;
}

static int explain(struct config *config, const struct explain_question *question)
{
    struct policy *policy = &config->policy;
    struct error error;
    struct caller caller = {0};
    if (question->groups) {
        strlist_free(&policy->groups);
        if (!words_split_list(question->groups, &policy->groups, &error))
            return broken(&error);
    }
    const char *action = text_lower(question->words[1]);
    policy->acl = config_load_acl(config, &error);
    if (!policy->acl || !read_caller(question, &caller, &error) || !name_check(action, &error))
        return broken(&error);
    struct strmap params = {0};
    if (!params_from_words(question->words + 2, question->word_count - 2, &params, &error)) {
        strmap_free(&params);
        return broken(&error);
    }
    struct ruling ruling = judge(policy, &caller, action, &params);
    strmap_free(&ruling.values);
    strmap_free(&params);
    return print_verdict(&ruling);
}

int check_explain(const char *path, const struct explain_question *question)
{
    struct error error;
    struct config *config = load(path, &error);
    int status = config ? explain(config, question) : broken(&error);
    config_free(config);
    return status;
}
