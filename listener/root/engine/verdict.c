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

bool engine_command(const struct config *config, const struct job *job,
                    const char *other_disable_file, struct strlist *words, struct error *error)
{
    static const char *const always[] = {
        "agent", "--onetime", "--no-daemonize", "--no-splay", "--verbose", "--color=false",
        "--detailed-exitcodes",
        /* Otherwise a dead server or a compile error "succeeds" with yesterday's catalog. */
        "--no-usecacheonfailure", "--no-use_cached_catalog"};
    const struct strmap *values = &job->values;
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
    else if (job->enforce)
        strlist_add(words, "--no-noop");
    /* Diffs go to this job alone: not by puppet.conf to any caller, and not to syslog. */
    strlist_add(words, job->diff ? "--show_diff" : "--no-show_diff");
    add_option(words, "--logdest", job->diff ? "console" : NULL);
    add_option(words, "--job-id", job->id.text);
    if (is_on(values, "ignoreschedules"))
        strlist_add(words, "--ignoreschedules");
    return true;
}

static bool has_flag(const struct engine_evidence *evidence, enum reading_flag flag)
{
    return evidence->report && (evidence->report->flags & flag);
}

static bool was_noop(const struct engine_evidence *evidence)
{
    return has_flag(evidence, READING_WHOLE) ? has_flag(evidence, READING_NOOP)
                                             : evidence->is_preview || evidence->noop_configured;
}

static struct result judge_applied(const struct engine_evidence *evidence)
{
    const struct agent_summary *summary = &evidence->after;
    int exit_code = evidence->exit_code;
    struct result result = {.outcome = exit_code ? OUTCOME_CHANGED : OUTCOME_OK};
    if (evidence->first_failure)
        result = result_saying(OUTCOME_FAILED, "%s%s failed", evidence->first_failure,
                               evidence->report->counts.failed > 1 ? " and others" : "");
    else if (summary->failed)
        result = result_saying(OUTCOME_FAILED, "%" PRId64 " resource%s failed", summary->failed,
                               summary->failed == 1 ? "" : "s");
    else if (exit_code & ~EXIT_BIT_CHANGES)
        result = result_saying(OUTCOME_FAILED, "Puppet exited %d", exit_code);
    else if (has_flag(evidence, READING_FAILED))
        result = result_saying(OUTCOME_FAILED, "Puppet's report says that the run failed");
    else if (evidence->report && !has_flag(evidence, READING_WHOLE | READING_FOREIGN))
        result = result_saying(OUTCOME_FAILED, "the run may have failed");
    else if (was_noop(evidence) && !evidence->is_preview && summary->pending)
        result = result_saying(OUTCOME_HELD, "puppet.conf says noop = true; --no-noop enforces");
    result.resources = xcalloc(1, sizeof *result.resources);
    *result.resources =
        (struct resource_counts){summary->changed, summary->failed, summary->pending};
    return result;
}

bool engine_lost_race(const struct engine_evidence *evidence)
{
    return evidence->exit_code == EXIT_NOT_APPLIED && evidence->saw_rival && !evidence->had_lock;
}

bool engine_left_summary(const struct engine_evidence *evidence)
{
    const struct agent_summary *after = &evidence->after;
    return after->written_at && (after->written_at != evidence->before.written_at ||
                                 after->inode != evidence->before.inode);
}

static struct result judge(const struct engine_evidence *evidence)
{
    const struct agent_summary *after = &evidence->after;
    bool fresh = engine_left_summary(evidence);
    /* Exit 1 is failed, locked and disabled alike, and the messages get translated. */
    if (evidence->exit_code == EXIT_NOT_APPLIED) {
        if (evidence->disabled && !fresh)
            return result_saying(OUTCOME_HELD, "Puppet is disabled: %s", evidence->disabled);
        if (!fresh || !after->applied)
            return result_saying(OUTCOME_FAILED, "Puppet applied no catalog");
    }
    if (fresh && after->applied)
        return judge_applied(evidence);
    if (evidence->exit_code == 0)
        return fresh
                   ? result_saying(OUTCOME_INTERRUPTED, "Puppet was stopped before it finished")
                   : result_saying(OUTCOME_FAILED,
                                   "Puppet exited 0, but wrote no run summary; see roused --check");
    return result_saying(
        OUTCOME_FAILED, "Puppet exited %d, and wrote no summary of a whole run; see roused --check",
        evidence->exit_code);
}

struct result engine_judge(const struct engine_evidence *evidence)
{
    struct result result = judge(evidence);
    result.noop = was_noop(evidence);
    return result;
}
