#include "listener/root/engine/verdict.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_NOT_APPLIED 1
#define EXIT_BIT_CHANGES 2

static bool is_on(const struct strmap *values, const char *name)
{
    const char *value = strmap_get(values, name);
    return value && strcmp(value, "true") == 0;
}

static void add_option(struct strlist *words, const char *option, const char *value)
{
    if (value)
        strlist_take(words, xasprintf("%s=%s", option, value));
}

bool engine_command(const struct config *config, const struct strmap *values,
                    const char *other_disable_file, struct strlist *words, struct error *error)
{
    static const char *const always[] = {
        "agent", "--onetime", "--no-daemonize", "--no-splay", "--verbose", "--color=false",
        "--detailed-exitcodes",
        /* Otherwise a dead server or a compile error "succeeds" with yesterday's catalog. */
        "--no-usecacheonfailure", "--no-use_cached_catalog"};
    if (!config->puppet.program)
        return error_set(error, "Puppet is not installed on this node");
    strlist_add(words, config->puppet.program);
    for (size_t i = 0; i < COUNT_OF(always); i++)
        strlist_add(words, always[i]);
    add_option(words, "--confdir", config->puppet_settings.confdir);
    add_option(words, "--agent_disabled_lockfile", other_disable_file);
    add_option(words, "--tags", strmap_get(values, "tag"));
    add_option(words, "--skip_tags", strmap_get(values, "skip_tag"));
    add_option(words, "--environment", strmap_get(values, ACL_ENVIRONMENT));
    /* Otherwise an unknown environment quietly applies production. */
    if (strmap_get(values, ACL_ENVIRONMENT))
        strlist_add(words, "--strict_environment_mode");
    if (is_on(values, "noop"))
        strlist_add(words, "--noop");
    if (is_on(values, "ignoreschedules"))
        strlist_add(words, "--ignoreschedules");
    return true;
}

static struct result judge_applied(int exit_code, const struct agent_summary *summary)
{
    struct result result = {.outcome = exit_code ? OUTCOME_CHANGED : OUTCOME_OK};
    if (summary->failed)
        result = result_saying(OUTCOME_FAILED, "%" PRId64 " resource%s failed", summary->failed,
                               summary->failed == 1 ? "" : "s");
    else if (exit_code & ~EXIT_BIT_CHANGES)
        result = result_saying(OUTCOME_FAILED, "Puppet exited %d", exit_code);
    result.resources = xcalloc(1, sizeof *result.resources);
    *result.resources =
        (struct resource_counts){summary->changed, summary->failed, summary->pending};
    return result;
}

bool engine_lost_race(const struct engine_evidence *evidence)
{
    return evidence->exit_code == EXIT_NOT_APPLIED && evidence->saw_rival && !evidence->had_lock;
}

struct result engine_judge(const struct engine_evidence *evidence)
{
    const struct agent_summary *after = &evidence->after;
    bool fresh = after->written_at && (after->written_at != evidence->before.written_at ||
                                       after->inode != evidence->before.inode);
    /* Exit 1 is failed, locked and disabled alike, and the messages get translated. */
    if (evidence->exit_code == EXIT_NOT_APPLIED) {
        if (evidence->disabled && !fresh)
            return result_saying(OUTCOME_HELD, "Puppet is disabled: %s", evidence->disabled);
        if (!fresh || !after->applied)
            return result_saying(OUTCOME_FAILED, "Puppet applied no catalog");
    }
    if (fresh && after->applied)
        return judge_applied(evidence->exit_code, after);
    if (evidence->exit_code == 0)
        return fresh
                   ? result_saying(OUTCOME_INTERRUPTED, "Puppet was stopped before it finished")
                   : result_saying(OUTCOME_FAILED,
                                   "Puppet exited 0, but wrote no run summary; see roused --check");
    return result_saying(
        OUTCOME_FAILED, "Puppet exited %d, and wrote no summary of a whole run; see roused --check",
        evidence->exit_code);
}
