/* A run's keeper: takes the locks, runs the action for as many passes as asked, and judges it. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/units.h"
#include "listener/root/engine/verdict.h"
#include "listener/root/keeper/events.h"
#include "listener/root/keeper/execution.h"
#include "listener/root/keeper/family.h"
#include "listener/root/policy/command.h"
#include "listener/root/system/detach.h"

#define RETRY_MS 100
/* So that the queue, which tries again at once, cannot spin. */
#define BEFORE_WITHDRAWING_MS 500
/* After a longer wait for the locks, the queue has to judge the job again. */
#define LOCKING_MAX_MS 1000
/* Time for "started" to reach the caller; and afterwards, for the shutdown to reach us. */
#define BEFORE_REBOOT_MS 1000
#define AFTER_REBOOT_MS 5000

struct runner {
    struct keeper_setup *setup;
    const struct action *action;
    bool under_hold;
    int signals;
    struct locks locks;
    struct capture capture;
    bool capturing;
    struct run_events events;
    struct strlist words;
    struct strlist variables;
    struct result result;
    bool has_made_pass;
    struct error obstacle; /* why the last attempt did not begin */
};

static void add_variable(struct strlist *variables, const char *name, const char *value)
{
    if (value)
        strlist_take(variables, xasprintf("%s=%s", name, value));
}

static void describe_job(struct runner *runner)
{
    const struct job *job = runner->setup->job;
    const struct config *config = runner->setup->config;
    struct strlist *variables = &runner->variables;
    *variables = strlist_copy(&runner->action->environment);
    add_variable(variables, "ROUSE_JOB", job->id.text);
    add_variable(variables, FAMILY_MARK, runner->setup->file.id.text);
    add_variable(variables, "ROUSE_CALLER", job->caller.name);
    add_variable(variables, "ROUSE_ACTION", job->action);
    add_variable(variables, "ROUSE_REASON", job->reason);
    add_variable(variables, "ROUSE_DIFF", job->diff ? "true" : NULL);
    if (!runner->action->engine)
        add_variable(variables, "ROUSE_EVENTS",
                     events_make_file(&runner->events, runner->action->user));
    add_variable(variables, "ROUSE_PUPPET", config->puppet.program);
    add_variable(variables, "ROUSE_PUPPET_CONFDIR", config->puppet_settings.confdir);
    for (size_t i = 0; i < job->values.count; i++) {
        char *variable = xasprintf("ROUSE_PARAM_%s", job->values.items[i].name);
        for (char *at = variable; *at; at++)
            *at = (char)(*at == '-' ? '_' : *at - (*at >= 'a') * ('a' - 'A'));
        add_variable(variables, variable, job->values.items[i].value);
        free(variable);
    }
}

/* The hold has the engine's real lock or disable file, so a job that passes it gets a spare. */
static bool build_command(struct runner *runner, struct error *error)
{
    const struct action *action = runner->action;
    const struct keeper_setup *setup = runner->setup;
    bool needs_spare =
        runner->under_hold && (action->engine || locks_hold_has_file(setup->config, action));
    char *spare = needs_spare ? place_path(setup->file.places, setup->file.place, FOLDER_TOP,
                                           action->engine ? "never-disabled" : "spare.lock")
                              : NULL;
    const struct strmap *values = &setup->job->values;
    bool ok = action->engine
                  ? engine_command(setup->config, setup->job, spare, &runner->words, error)
                  : command_build(action, values, spare ? spare : action->lock_file, &runner->words,
                                  error);
    free(spare);
    return ok;
}

/* Each step of an attempt returns whether the pass is over, which this makes it. */
static bool end_pass(struct runner *runner, struct result result)
{
    result_free(&runner->result);
    runner->result = result;
    return true;
}

static bool end_early(struct runner *runner, enum outcome cause)
{
    if (cause == OUTCOME_TIMEOUT)
        return end_pass(runner, result_saying(cause, "ended at its timeout of %s",
                                              units_span(runner->action->timeout_ms).text));
    if (cause == OUTCOME_CANCELLED)
        return end_pass(runner, (struct result){.outcome = cause});
    return end_pass(runner, result_saying(cause, "its keeper was told to stop, as at shutdown"));
}

static bool is_stopped_within(struct runner *runner, int64_t span_ms)
{
    int stop = detach_sleep(runner->signals, span_ms);
    return stop && end_early(runner, execution_outcome_of_signal(stop));
}

static enum agent_state read_agent(const struct runner *runner, struct error *message)
{
    return agent_state(runner->locks.puppet, runner->setup->config->fronts.state_dir, message);
}

static struct result judge_puppet(struct runner *runner, struct engine_evidence evidence)
{
    const struct puppet *puppet = &runner->setup->config->puppet;
    struct events_reading report;
    char *first_failure = NULL;
    int fd = engine_left_summary(&evidence) ? agent_open_report(puppet, &evidence.after) : -1;
    if (fd >= 0) {
        report = events_take_report(&runner->events, fd, &first_failure);
        evidence.report = &report;
        evidence.first_failure = first_failure;
        close(fd);
    }
    evidence.is_preview = job_is_preview(runner->setup->job);
    evidence.noop_configured = puppet->noop && !runner->setup->job->enforce;
    struct result result = engine_judge(&evidence);
    free(first_failure);
    return result;
}

static bool judge_exit(struct runner *runner, const struct execution *execution,
                       const struct agent_summary *before)
{
    const struct action *action = runner->action;
    int code = WEXITSTATUS(execution->status);
    struct result result = {.outcome = OUTCOME_OK};
    if (action->engine) {
        struct error message;
        struct engine_evidence evidence = {
            .exit_code = code,
            .had_lock = execution->had_puppet_lock,
            .saw_rival = execution->saw_rival,
            .before = *before,
            .after = agent_read_summary(runner->locks.puppet),
            .disabled = read_agent(runner, &message) == AGENT_DISABLED ? message.text : NULL,
        };
        if (engine_lost_race(&evidence))
            return error_set(&runner->obstacle, "other Puppet runs, which kept winning the lock");
        result = judge_puppet(runner, evidence);
    } else if (action_lists_exit(&action->changed_exit, code)) {
        result.outcome = OUTCOME_CHANGED;
    } else if (!action_lists_exit(&action->success_exit, code)) {
        result = result_saying(OUTCOME_FAILED, "exited %d", code);
    }
    if (outcome_kind(result.outcome) != OUTCOME_KIND_NOT_RUN)
        result.exit_code = KNOWN_NUMBER(code);
    return end_pass(runner, result);
}

static bool note_shortage(struct runner *runner)
{
    return error_set(&runner->obstacle, "a free process or descriptor (%s)", strerror(errno));
}

static bool execute(struct runner *runner)
{
    const struct action *action = runner->action;
    struct agent_summary before = {0};
    if (action->engine)
        before = agent_read_summary(runner->locks.puppet);
    struct execution execution = {.setup = runner->setup,
                                  .action = action,
                                  .capture = &runner->capture,
                                  .ends_run = !action->engine && !action->reboots &&
                                              !runner->setup->job->until_stable,
                                  .signals = runner->signals};
    struct launch launch = {.words = &runner->words,
                            .variables = &runner->variables,
                            .user = action->user,
                            .directory = action->directory,
                            .out = runner->capture.streams[OUTPUT_STDOUT].writer,
                            .err = runner->capture.streams[OUTPUT_STDERR].writer};
    struct error error;
    if (!execution_run(&execution, &launch, &error))
        return error_is_shortage(errno)
                   ? note_shortage(runner)
                   : end_pass(runner, result_saying(OUTCOME_FAILED, "%s", error.text));
    if (execution.ended_by != OUTCOME_UNKNOWN)
        return end_early(runner, execution.ended_by);
    if (!WIFSIGNALED(execution.status))
        return judge_exit(runner, &execution, &before);
    int number = WTERMSIG(execution.status);
    bool by_own_shutdown = action->reboots && number == SIGTERM;
    return end_pass(runner, result_saying(by_own_shutdown ? OUTCOME_INTERRUPTED : OUTCOME_FAILED,
                                          "killed by signal %d (%s)", number, strsignal(number)));
}

/* The warden saw the locks free, but cron may have been quicker. */
static bool attempt(struct runner *runner)
{
    int64_t began_ms = clock_steady_ms();
    runner->capturing = runner->capturing || capture_open(&runner->capture, &runner->setup->file,
                                                          runner->action->max_output);
    struct error message;
    enum agent_state agent = AGENT_ENABLED;
    if (runner->capturing && runner->action->engine)
        agent = read_agent(runner, &message);
    if (!runner->capturing || agent == AGENT_UNKNOWN)
        return note_shortage(runner);
    if (agent == AGENT_DISABLED)
        return end_pass(runner,
                        result_saying(OUTCOME_HELD, "Puppet is disabled: %s", message.text));
    enum lock_state state = locks_take(&runner->locks, &runner->obstacle);
    if (clock_steady_ms() - began_ms > LOCKING_MAX_MS)
        return error_set(&runner->obstacle, "the disk that the locks are on");
    if (state == LOCKS_BROKEN)
        return end_pass(runner, result_saying(OUTCOME_BUSY, "%s", runner->obstacle.text));
    return state == LOCKS_FREE &&
           ((runner->action->reboots && is_stopped_within(runner, BEFORE_REBOOT_MS)) ||
            execute(runner));
}

/* Only the queue may keep a job waiting, since only it hears of a revocation or a new hold. */
static void withdraw_unless_stopped(struct runner *runner)
{
    locks_release(&runner->locks);
    if (is_stopped_within(runner, BEFORE_WITHDRAWING_MS))
        return;
    events_remove_file(&runner->setup->file.id);
    keeper_announce(runner->setup, json_pack("{ss}", "type", "withdrawn"));
    keeper_conclude(runner->setup, NULL, false);
    _exit(0);
}

static void run_pass(struct runner *runner)
{
    int64_t deadline_ms = clock_steady_ms() + runner->action->max_wait_ms;
    for (int64_t pause_ms = 0;; pause_ms = RETRY_MS) {
        locks_release(&runner->locks);
        if (is_stopped_within(runner, pause_ms) || attempt(runner))
            return;
        if (!runner->has_made_pass) {
            withdraw_unless_stopped(runner);
            return;
        }
        if (clock_steady_ms() >= deadline_ms)
            break;
    }
    end_pass(runner, result_saying(OUTCOME_BUSY, "gave up waiting for %s", runner->obstacle.text));
}

static void run_until_stable(struct runner *runner, int64_t most)
{
    struct result *result = &runner->result;
    int64_t passes = 0;
    int64_t changed = 0;
    do {
        run_pass(runner);
        runner->has_made_pass = true;
        changed += result->resources ? result->resources->changed : 0;
    } while (++passes < most && result->outcome == OUTCOME_CHANGED);

    if (result->outcome == OUTCOME_CHANGED)
        result_set(result, OUTCOME_FAILED, "still changing after %" PRId64 " run%s", passes,
                   passes == 1 ? "" : "s");
    else if (passes > 1 && result->outcome == OUTCOME_OK)
        result->outcome = OUTCOME_CHANGED;
    else if (passes > 1 && outcome_kind(result->outcome) == OUTCOME_KIND_NOT_RUN)
        result->outcome = OUTCOME_FAILED; /* "not run" would hide the passes that did */
    if (result->resources)
        result->resources->changed = changed;
    result->passes = passes;
}

static void run_passes(struct runner *runner)
{
    struct error error;
    /* Without this line on record, a later warden would take the run for one that never began. */
    if (!keeper_record_process(runner->setup, "keeper", getpid())) {
        end_pass(runner, result_saying(OUTCOME_BUSY, "there is no room to record its run"));
        return;
    }
    if (!build_command(runner, &error)) {
        end_pass(runner, result_saying(OUTCOME_INVALID, "%s", error.text));
        return;
    }
    describe_job(runner);
    if (runner->setup->job->until_stable)
        run_until_stable(runner, runner->setup->job->until_stable);
    else
        run_pass(runner);
    if (runner->action->reboots && outcome_kind(runner->result.outcome) == OUTCOME_KIND_GOOD) {
        runner->result.outcome = OUTCOME_STARTED;
        detach_sleep(runner->signals, AFTER_REBOOT_MS);
    }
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

void keeper_run(struct keeper_setup *setup, const struct action *action, bool under_hold)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    struct runner runner = {.setup = setup,
                            .action = action,
                            .under_hold = under_hold,
                            .signals = keeper_signals(),
                            .locks = locks_for(setup->config, action, under_hold)};
    runner.events = (struct run_events){setup, .capture = &runner.capture};
    int64_t started_ms = clock_steady_ms();
    run_passes(&runner);
    events_finish(&runner.events, &runner.result);
    runner.result.noop |= job_is_preview(setup->job);
    int64_t duration_ms = clock_steady_ms() - started_ms;
    runner.result.duration_ms = KNOWN_NUMBER(duration_ms);
    if (runner.capturing)
        capture_finish(&runner.capture);
    runner.result.truncated = runner.capture.truncated;
    locks_release(&runner.locks);
    keeper_conclude(setup, &runner.result, runner.capture.has_news);

    /* After the answer has left, and only where it is cheap beside the run: losing this record to
     * a power cut costs no more than an "interrupted". */
    if (duration_ms >= SECOND_MS)
        fdatasync(setup->file.fd);
    run_file_close(&setup->file);
    become_expendable();
    if (runner.capturing)
        capture_linger(&runner.capture);
    _exit(0);
}
