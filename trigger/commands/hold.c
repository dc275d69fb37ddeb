/*
 * hold and release. Nobody queues on a node, so rivals settle it here: the older job keeps what it
 * has and asks again for a while, and the younger lets go. They can neither both win nor deadlock.
 */
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/protocol/wire.h"
#include "trigger/commands/ask.h"
#include "trigger/commands/commands.h"
#include "trigger/commands/extend.h"
#include "trigger/commands/start.h"
#include "trigger/hold/guard.h"
#include "trigger/job/records.h"
#include "trigger/job/request.h"
#include "trigger/job/sweep.h"
#include "trigger/report/wording.h"
#include "trigger/signals.h"

#define DEFAULT_FOR_MS (30 * MINUTE_MS)
#define DEFAULT_TIMEOUT_MS (3 * HOUR_MS)
/* How long the older of two rivals waits for the younger to let go. */
#define CLASH_MS (5 * SECOND_MS)
/* Once it has lost, how long it still waits for answers, to report them. */
#define STRAGGLER_MS SECOND_MS
#define BACK_OFF_MS SECOND_MS
#define TELL_AFTER_MS SECOND_MS
#define TICK_MS 100
#define HOLDS_MAX 64
#define RECORDS_SEARCHED 2000

enum verdict {
    VERDICT_OPEN,
    VERDICT_WON,
    VERDICT_RIVAL,
    VERDICT_TOO_FEW,
    VERDICT_NOT_QUIET,
    VERDICT_INTERRUPTED,
};

struct attempt {
    struct tool *tool;
    struct lease lease;
    struct record *record;
    int64_t began_at_ms;
    int64_t give_up_at_ms;
    int64_t clash_from_ms;
    bool told_waiting;
    bool *passed_over; /* for each host, by the sweep under way */
    size_t refusals;   /* counted by that sweep */
};

static size_t hosts_needed(const struct attempt *attempt)
{
    size_t matched = attempt->tool->hosts.count - attempt->lease.unmatched;
    struct share quorum = {.amount = 100, .percent = true};
    option_share(&attempt->tool->options, FLAG_QUORUM, &quorum);
    size_t needed = pace_at_least(quorum, matched);
    return needed ? needed : 1;
}

static enum verdict judge(struct attempt *attempt, int64_t now_ms)
{
    const struct lease *lease = &attempt->lease;
    const size_t *counts = lease->counts;
    size_t needed = hosts_needed(attempt);
    if (signals_first())
        return VERDICT_INTERRUPTED;
    if (!counts[GRIP_RIVAL])
        attempt->clash_from_ms = now_ms;
    else if (lease->must_yield || now_ms - attempt->clash_from_ms >= CLASH_MS ||
             now_ms >= attempt->give_up_at_ms)
        return VERDICT_RIVAL;
    /* Until every host has answered, a rival may be hiding, and the matched are not counted. */
    bool heard = !counts[GRIP_ASKING] && !counts[GRIP_RIVAL];
    if (heard && counts[GRIP_TAKEN] + counts[GRIP_QUIET] < needed)
        return VERDICT_TOO_FEW;
    if (heard && !counts[GRIP_TAKEN])
        return VERDICT_WON;
    if (now_ms < attempt->give_up_at_ms)
        return VERDICT_OPEN;
    return counts[GRIP_QUIET] >= needed ? VERDICT_WON : VERDICT_NOT_QUIET;
}

static void wake(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
}

/* Runs the loop for one event, or one tick at most. */
static void turn(struct tool *tool)
{
    struct event *tick = evtimer_new(tool->base, wake, NULL);
    struct timeval span = clock_timeval(TICK_MS);
    evtimer_add(tick, &span);
    event_base_loop(tool->base, EVLOOP_ONCE);
    event_free(tick);
}

static enum verdict contend(struct attempt *attempt)
{
    const size_t *counts = attempt->lease.counts;
    enum verdict verdict;
    while (!(verdict = judge(attempt, clock_steady_ms()))) {
        if (counts[GRIP_TAKEN] && !attempt->told_waiting &&
            clock_steady_ms() - attempt->began_at_ms >= TELL_AFTER_MS) {
            attempt->told_waiting = true;
            console_note("waiting for the run under way on %zu host%s", counts[GRIP_TAKEN],
                         wording_plural(counts[GRIP_TAKEN]));
        }
        turn(attempt->tool);
    }
    int64_t until_ms = clock_steady_ms() + STRAGGLER_MS;
    while (verdict == VERDICT_RIVAL && counts[GRIP_ASKING] && clock_steady_ms() < until_ms)
        turn(attempt->tool);
    return verdict;
}

static void on_released(void *context, size_t host, struct result *result)
{
    struct attempt *attempt = context;
    bool gone =
        result->about_job || result->outcome == OUTCOME_HELD || result->outcome == OUTCOME_OK;
    if (gone || !attempt->lease.hosts[host].confirmed)
        return;
    if (!attempt->refusals++)
        console_note("could not release %s: %s", attempt->tool->hosts.items[host].name,
                     result->message ? result->message : outcome_name(result->outcome));
}

static void release_where(struct attempt *attempt, json_t *request, bool confirmed)
{
    struct tool *tool = attempt->tool;
    for (size_t i = 0; i < tool->hosts.count; i++) {
        const struct lease_host *host = &attempt->lease.hosts[i];
        attempt->passed_over[i] = !host->may_hold || host->confirmed != confirmed;
    }
    struct sweep sweep = sweep_new(tool, request);
    sweep.plan.job = &attempt->lease.job;
    sweep.plan.timeout_ms = 0;
    sweep.left_out = attempt->passed_over;
    sweep.on_result = on_released;
    sweep.context = attempt;
    sweep_run(&sweep);
    json_decref(request);
}

static void release_all(struct attempt *attempt)
{
    const char *job = attempt->lease.job.text;
    lease_stop(&attempt->lease);
    /* A signal that has been acted on must not also break off the release. */
    signals_drain();
    attempt->refusals = 0;
    release_where(attempt,
                  json_pack("{s:i,s:s,s:[s]}", "v", WIRE_VERSION, "op", "release", "holds", job),
                  true);
    /* A request that is still on its way could arrive after a release, but not after a cancel. */
    release_where(attempt,
                  json_pack("{s:i,s:s,s:s}", "v", WIRE_VERSION, "op", "cancel", "job", job), false);
    for (size_t i = 0; i < attempt->tool->hosts.count; i++)
        attempt->lease.hosts[i].may_hold = false;
    if (attempt->refusals)
        console_note("the hold on %zu host%s ends by itself within %s", attempt->refusals,
                     wording_plural(attempt->refusals), units_span(attempt->lease.for_ms).text);
}

/* Gives each host its last word in this attempt, and records it. */
static void settle_hosts(struct attempt *attempt, enum verdict verdict)
{
    static const char *const causes[] = {
        [VERDICT_WON] = "it did not answer in time",
        [VERDICT_RIVAL] = "not held, as another hold is in the way",
        [VERDICT_TOO_FEW] = "not held, as too few of the others could be",
        [VERDICT_NOT_QUIET] = "not held, as others were not quiet in time",
        [VERDICT_INTERRUPTED] = "not held, as rouse was interrupted",
    };
    for (size_t i = 0; i < attempt->tool->hosts.count; i++) {
        struct lease_host *host = &attempt->lease.hosts[i];
        struct result *result = &host->result;
        if (host->grip == GRIP_TAKEN && verdict == VERDICT_WON)
            result_set(result, OUTCOME_RUNNING, "held, but its run is still under way");
        else if (host->grip == GRIP_TAKEN && verdict == VERDICT_NOT_QUIET)
            result_set(result, OUTCOME_BUSY, "not held, as its run is still under way");
        else if (host->grip == GRIP_ASKING && verdict == VERDICT_WON)
            result_set(result, host->sent_now ? OUTCOME_UNKNOWN : OUTCOME_UNREACHABLE, "%s",
                       causes[verdict]);
        else if (host->grip != GRIP_RIVAL && host->grip != GRIP_NONE && verdict != VERDICT_WON)
            result_set(result, OUTCOME_SKIPPED, "%s", causes[verdict]);
        else if (host->grip == GRIP_RIVAL && extend_is_own(attempt->tool, result->hold))
            result_set(result, result->outcome, "%s (your own hold, which --extend prolongs)",
                       result->message ? result->message : "held");
        record_result(attempt->record, i, result);
    }
}

static int conclude(struct attempt *attempt, enum verdict verdict)
{
    struct tool *tool = attempt->tool;
    char *const *program = tool->options.program.items;
    struct error error;
    struct report_plan plan = {&attempt->lease.job, .off_stdout = program != NULL,
                               .began_at_ms = attempt->began_at_ms};
    struct report *report = report_new(tool, &plan, &error);
    if (verdict != VERDICT_WON)
        release_all(attempt);
    else if (!program)
        lease_stop(&attempt->lease);
    settle_hosts(attempt, verdict);
    for (size_t i = 0; i < tool->hosts.count; i++)
        report_result(report, i, &attempt->lease.hosts[i].result);
    int status = report_finish(report);
    if (!program) {
        if (verdict == VERDICT_WON && !option_given(&tool->options, FLAG_JSON))
            console_note("held for %s; ROUSE_HOLD=%s passes it",
                         units_span(attempt->lease.for_ms).text, attempt->lease.job.text);
        return status;
    }
    if (verdict != VERDICT_WON) {
        console_note("the command was not run");
        return signals_first() ? STATUS_SIGNALLED + signals_first() : STATUS_HOLD_FAILED;
    }
    status = guard_run(&attempt->lease, hosts_needed(attempt));
    release_all(attempt);
    return status;
}

static void on_probed(void *context, UNUSED size_t host, struct result *result)
{
    struct attempt *attempt = context;
    attempt->refusals += result->outcome == OUTCOME_HELD;
}

/* With nothing held, watches the hosts that a rival has. Returns whether they came free in time. */
static bool back_off(struct attempt *attempt, const json_t *request)
{
    struct tool *tool = attempt->tool;
    json_t *question = json_deep_copy(request);
    json_object_set_new(question, "dry_run", json_true());
    wire_set_text(question, "job", jobid_new().text);
    for (size_t i = 0; i < tool->hosts.count; i++)
        attempt->passed_over[i] = attempt->lease.hosts[i].grip != GRIP_RIVAL;
    struct sweep sweep = sweep_new(tool, question);
    sweep.plan.timeout_ms = 0;
    sweep.left_out = attempt->passed_over;
    sweep.on_result = on_probed;
    sweep.context = attempt;
    for (attempt->refusals = 1; attempt->refusals;) {
        int64_t until_ms =
            clock_steady_ms() + BACK_OFF_MS / 2 + (int64_t)(jobid_random() % BACK_OFF_MS);
        while (clock_steady_ms() < until_ms && !signals_first())
            turn(tool);
        if (signals_first() || until_ms >= attempt->give_up_at_ms)
            break;
        attempt->refusals = 0;
        sweep_run(&sweep);
    }
    json_decref(question);
    return !attempt->refusals;
}

/* Returns the exit status, or -1 for another attempt, which is another job. */
static int try_once(struct tool *tool, json_t *request, int64_t give_up_at_ms)
{
    struct jobid job = jobid_new();
    struct error error;
    wire_set_text(request, "job", job.text);
    struct attempt attempt = {tool, .record = start_record(tool, &job, request, &error),
                              .give_up_at_ms = give_up_at_ms};
    if (!attempt.record)
        return tool_refuse(&error);
    attempt.began_at_ms = attempt.clash_from_ms = clock_steady_ms();
    attempt.passed_over = xcalloc(tool->hosts.count, sizeof(bool));
    lease_start(&attempt.lease, tool, &job, request, attempt.record);
    enum verdict verdict = contend(&attempt);
    bool again = false;
    if (verdict == VERDICT_RIVAL && option_given(&tool->options, FLAG_TIMEOUT)) {
        release_all(&attempt);
        console_note("waiting for another hold to end");
        again = back_off(&attempt, request);
    }
    if (again)
        settle_hosts(&attempt, verdict);
    int status = again ? -1 : conclude(&attempt, verdict);
    lease_free(&attempt.lease);
    record_close(attempt.record);
    free(attempt.passed_over);
    return status;
}

static bool check_hold(const struct tool *tool, struct error *error)
{
    const struct options *options = &tool->options;
    if (option_given(options, FLAG_EXTEND))
        return !(options->program.count || option_given(options, FLAG_QUORUM)) ||
               error_set(error, "--extend takes no new hold, and so no command and no --quorum");
    if (!option_given(options, FLAG_REASON))
        return error_set(error, "a hold needs --reason, for those whom it keeps out");
    if (options->program.count && option_given(options, FLAG_NO_WAIT))
        return error_set(error,
                         "a command needs quiet hosts, and --no-wait does not wait for them");
    return start_check_quorum(tool, error);
}

int command_hold(struct tool *tool)
{
    const struct options *options = &tool->options;
    struct error error;
    if (!tool_select(tool, 0, &error) || !check_hold(tool, &error) || !tool_connect(tool, &error))
        return tool_refuse(&error);
    int64_t for_ms = option_span_ms(options, FLAG_FOR, DEFAULT_FOR_MS);
    if (option_given(options, FLAG_EXTEND))
        return extend_holds(tool, for_ms);
    json_t *request = request_new("hold", options);
    wire_set_number(request, "for_ms", for_ms);
    if (option_given(options, FLAG_NO_WAIT))
        json_object_set_new(request, "wait", json_false());
    if (option_given(options, FLAG_DRY_RUN)) {
        wire_set_text(request, "job", jobid_new().text);
        return ask_hosts(tool, request, NULL, NULL);
    }
    int64_t give_up_at_ms =
        clock_steady_ms() + option_span_ms(options, FLAG_TIMEOUT, DEFAULT_TIMEOUT_MS);
    signals_catch(tool->base);
    int status = request_check(request, &error) ? -1 : tool_refuse(&error);
    while (status < 0)
        status = try_once(tool, request, give_up_at_ms);
    json_decref(request);
    return status;
}

/* A hold whose command is still running belongs to that command. */
static void add_own_holds(const char *state_dir, json_t *holds)
{
    struct strlist ids = {0};
    records_list(state_dir, RECORDS_SEARCHED, &ids);
    /* Those without a command come first: the others have mostly been released already. */
    for (int with_command = 0; with_command <= 1; with_command++) {
        for (size_t i = ids.count; i-- && json_array_size(holds) < HOLDS_MAX;) {
            json_t *header = records_header(state_dir, ids.items[i]);
            const char *command = wire_text(header, "command");
            if (command && strcmp(command, "hold") == 0 &&
                wire_flag(header, "with_command") == with_command &&
                !records_alive(state_dir, ids.items[i]))
                json_array_append_new(holds, json_string(ids.items[i]));
            json_decref(header);
        }
    }
    strlist_free(&ids);
}

int command_release(struct tool *tool)
{
    struct error error;
    struct jobid hold;
    bool inherited;
    if (!start_inherited_hold(&hold, &inherited, &error) || !tool_select(tool, 0, &error))
        return tool_refuse(&error);
    json_t *request = request_new("release", &tool->options);
    json_t *holds = json_array();
    if (inherited)
        json_array_append_new(holds, json_string(hold.text));
    else
        add_own_holds(tool->config.state_dir, holds);
    json_object_set_new(request, "holds", holds);
    if (option_given(&tool->options, FLAG_FORCE))
        json_object_set_new(request, "force", json_true());
    return ask_hosts(tool, request, NULL, NULL);
}
