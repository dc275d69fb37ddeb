/* A run's keeper: takes the locks, runs the action for as many passes as asked, and judges it. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/units.h"
#include "common/protocol/wire.h"
#include "listener/root/engine/engine.h"
#include "listener/root/engine/locks.h"
#include "listener/root/keeper/child.h"
#include "listener/root/keeper/detach.h"
#include "listener/root/keeper/family.h"
#include "listener/root/policy/command.h"
#include "listener/root/serve/result.h"

#define LOCK_STEP_MS 100
/* Time for "started" to reach the caller; and afterwards, for the shutdown to reach us. */
#define BEFORE_REBOOT_MS 1000
#define AFTER_REBOOT_MS 5000

struct runner {
    struct keeper_post *post;
    const struct action *action;
    bool under_hold;
    int signals;
    struct locks locks;
    struct capture capture;
    struct strlist words;
    struct strlist variables;
};

static void add_variable(struct strlist *variables, const char *name, const char *value)
{
    if (value)
        strlist_take(variables, xasprintf("%s=%s", name, value));
}

static void describe_job(struct runner *runner)
{
    const struct job *job = runner->post->job;
    const struct config *config = runner->post->config;
    struct strlist *variables = &runner->variables;
    for (size_t i = 0; i < runner->action->environment.count; i++)
        strlist_add(variables, runner->action->environment.items[i]);
    add_variable(variables, "ROUSE_JOB", job->id.text);
    add_variable(variables, FAMILY_MARK, runner->post->record.id.text);
    add_variable(variables, "ROUSE_CALLER", job->caller.name);
    add_variable(variables, "ROUSE_ACTION", job->action);
    add_variable(variables, "ROUSE_REASON", wire_text(job->header, "reason"));
    add_variable(variables, "ROUSE_PUPPET", config->puppet.program);
    add_variable(variables, "ROUSE_PUPPET_CONFDIR", config->puppet_settings.confdir);
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)job->values, name, value) {
        char *variable = xasprintf("ROUSE_PARAM_%s", name);
        for (char *at = variable; *at; at++)
            *at = (char)(*at == '-' ? '_' : *at - (*at >= 'a') * ('a' - 'A'));
        add_variable(variables, variable, json_string_value(value));
        free(variable);
    }
}

/* The hold has the engine's real lock or disable file, so a job that passes it gets a spare. */
static bool build_command(struct runner *runner, struct error *error)
{
    const struct action *action = runner->action;
    const struct keeper_post *post = runner->post;
    bool needs_spare =
        runner->under_hold && (action->engine || locks_hold_has_file(post->config, action));
    char *spare = needs_spare ? store_path(post->record.place, SHELF_TOP,
                                           action->engine ? "never-disabled" : "spare.lock")
                              : NULL;
    bool ok = action->engine
                  ? engine_command(post->config, post->job->values, spare, &runner->words, error)
                  : command_build(action, post->job->values, spare ? spare : action->lock_file,
                                  &runner->words, error);
    free(spare);
    return ok;
}

static json_t *ended_early(const struct runner *runner, enum outcome cause)
{
    if (cause == OUTCOME_TIMEOUT)
        return result_line(cause, "ended at its timeout of %s",
                           units_span(runner->action->timeout_ms).text);
    if (cause == OUTCOME_CANCELLED)
        return result_new(cause);
    return result_line(cause, "its keeper was told to stop, as at shutdown");
}

/* NULL unless it was cut short. */
static json_t *pause_for(const struct runner *runner, int64_t span_ms)
{
    int stop = detach_sleep(runner->signals, span_ms);
    return stop ? ended_early(runner, child_outcome_of_signal(stop)) : NULL;
}

/* NULL once the locks are ours. The warden saw them free, but cron may have been quicker. */
static json_t *wait_for_locks(struct runner *runner, int64_t deadline_ms)
{
    for (int64_t pause_ms = 0;; pause_ms = LOCK_STEP_MS) {
        json_t *stopped = pause_for(runner, pause_ms);
        if (stopped)
            return stopped;
        struct error why;
        if (runner->action->engine && agent_disabled_by_other(runner->locks.puppet, &why))
            return result_line(OUTCOME_HELD, "Puppet is disabled: %s", why.text);
        enum lock_state state = locks_take(&runner->locks, &why);
        if (state == LOCKS_FREE)
            return NULL;
        if (state == LOCKS_BROKEN)
            return result_line(OUTCOME_BUSY, "%s", why.text);
        if (clock_steady_ms() >= deadline_ms)
            return result_line(OUTCOME_BUSY, "gave up waiting for %s", why.text);
    }
}

static json_t *judge_exit(const struct runner *runner, const struct child *child,
                          const struct agent_summary *before)
{
    const struct action *action = runner->action;
    int code = WEXITSTATUS(child->status);
    if (action->engine) {
        struct error message;
        bool disabled = agent_disabled_by_other(runner->locks.puppet, &message);
        return engine_judge(&(struct engine_evidence){
            .exit_code = code,
            .had_lock = child->had_puppet_lock,
            .saw_rival = child->saw_rival,
            .before = *before,
            .after = agent_read_summary(runner->locks.puppet),
            .disabled = disabled ? message.text : NULL,
        });
    }
    if (action_lists_exit(&action->changed_exit, code))
        return result_new(OUTCOME_CHANGED);
    if (action_lists_exit(&action->success_exit, code))
        return result_new(OUTCOME_OK);
    return result_line(OUTCOME_FAILED, "exited %d", code);
}

/* NULL if Puppet lost the race for its lock. */
static json_t *execute(struct runner *runner)
{
    const struct action *action = runner->action;
    struct agent_summary before = {0};
    if (action->engine)
        before = agent_read_summary(runner->locks.puppet);
    struct child child = {.post = runner->post,
                          .action = action,
                          .capture = &runner->capture,
                          .ends_run = !action->engine && !action->reboots &&
                                      !json_object_get(runner->post->job->header, "until_stable"),
                          .signals = runner->signals};
    struct launch launch = {.words = &runner->words,
                            .variables = &runner->variables,
                            .user = action->user,
                            .directory = action->directory,
                            .out = runner->capture.streams[0].writer,
                            .err = runner->capture.streams[1].writer};
    struct error error;
    if (!child_run(&child, &launch, &error))
        return result_line(OUTCOME_FAILED, "%s", error.text);
    if (child.ended_by != OUTCOME_UNKNOWN)
        return ended_early(runner, child.ended_by);
    if (WIFSIGNALED(child.status)) {
        int number = WTERMSIG(child.status);
        bool by_own_shutdown = action->reboots && number == SIGTERM;
        return result_line(by_own_shutdown ? OUTCOME_INTERRUPTED : OUTCOME_FAILED,
                           "killed by signal %d (%s)", number, strsignal(number));
    }
    json_t *result = judge_exit(runner, &child, &before);
    if (result && outcome_kind(result_outcome(result)) != OUTCOME_KIND_NOT_RUN)
        wire_set_number(result, "exit_code", WEXITSTATUS(child.status));
    return result;
}

static json_t *run_pass(struct runner *runner)
{
    int64_t deadline_ms = clock_steady_ms() + runner->action->max_wait_ms;
    for (;;) {
        locks_release(&runner->locks);
        json_t *result = wait_for_locks(runner, deadline_ms);
        if (!result && runner->action->reboots)
            result = pause_for(runner, BEFORE_REBOOT_MS);
        if (!result)
            result = execute(runner);
        if (result)
            return result;
        if (clock_steady_ms() >= deadline_ms)
            return result_line(OUTCOME_BUSY, "gave up racing other Puppet runs for the lock");
    }
}

static void set_outcome(json_t *result, enum outcome outcome)
{
    wire_set_text(result, "outcome", outcome_name(outcome));
}

static json_t *run_until_stable(struct runner *runner, int64_t most)
{
    json_t *result = NULL;
    int64_t passes = 0;
    int64_t changed = 0;
    do {
        json_decref(result);
        result = run_pass(runner);
        changed += wire_number(json_object_get(result, "resources"), "changed", 0);
    } while (++passes < most && result_outcome(result) == OUTCOME_CHANGED);

    enum outcome last = result_outcome(result);
    if (last == OUTCOME_CHANGED) {
        json_object_set_new(
            result, "message",
            json_sprintf("still changing after %" PRId64 " run%s", passes, passes == 1 ? "" : "s"));
        set_outcome(result, OUTCOME_FAILED);
    } else if (passes > 1 && last == OUTCOME_OK) {
        set_outcome(result, OUTCOME_CHANGED);
    } else if (passes > 1 && outcome_kind(last) == OUTCOME_KIND_NOT_RUN) {
        set_outcome(result, OUTCOME_FAILED); /* "not run" would hide the passes that did */
    }
    if (json_object_get(result, "resources"))
        wire_set_number(json_object_get(result, "resources"), "changed", changed);
    wire_set_number(result, "passes", passes);
    return result;
}

static json_t *run_passes(struct runner *runner)
{
    struct error error;
    if (!capture_open(&runner->capture, &runner->post->record, runner->action->max_output))
        return result_line(OUTCOME_BUSY, "cannot make a pipe: %s", strerror(errno));
    if (!build_command(runner, &error))
        return result_line(OUTCOME_INVALID, "%s", error.text);
    describe_job(runner);
    int64_t until_stable = wire_number(runner->post->job->header, "until_stable", 0);
    json_t *result = until_stable ? run_until_stable(runner, until_stable) : run_pass(runner);
    if (runner->action->reboots && outcome_kind(result_outcome(result)) == OUTCOME_KIND_GOOD) {
        set_outcome(result, OUTCOME_STARTED);
        detach_sleep(runner->signals, AFTER_REBOOT_MS);
    }
    return result;
}

/* What is left is only to drain a daemon's output, which nothing need wait for. */
static void become_expendable(void)
{
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    signal(SIGTERM, SIG_DFL);
    signal(SIGCHLD, SIG_IGN);
    sigprocmask(SIG_UNBLOCK, &ending, NULL);
}

void keeper_run(struct keeper_post *post, const struct action *action, bool under_hold)
{
    /* Without this line on record, a later warden would take the run for one that never began. */
    if (!keeper_record_process(post, "keeper", getpid()))
        _exit(1);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    struct runner runner = {.post = post,
                            .action = action,
                            .under_hold = under_hold,
                            .signals = detach_signals(),
                            .locks = locks_for(post->config, action, under_hold)};
    int64_t started_ms = clock_steady_ms();
    json_t *result = run_passes(&runner);
    int64_t duration_ms = clock_steady_ms() - started_ms;
    wire_set_number(result, "duration_ms", duration_ms);
    capture_finish(&runner.capture);
    if (runner.capture.truncated)
        json_object_set_new(result, "truncated", json_true());
    locks_release(&runner.locks);
    keeper_conclude(post, result);

    /* After the answer has left, and only where it is cheap beside the run: losing this record to
     * a power cut costs no more than an "interrupted". */
    if (duration_ms >= SECOND_MS)
        fdatasync(post->record.fd);
    record_close(&post->record);
    become_expendable();
    capture_linger(&runner.capture);
    _exit(0);
}
