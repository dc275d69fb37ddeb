#include "trigger/commands/start.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "trigger/commands/commands.h"
#include "trigger/job/records.h"
#include "trigger/job/request.h"
#include "trigger/job/sweep.h"
#include "trigger/report/lines.h"
#include "trigger/report/wording.h"
#include "trigger/signals.h"
#include "trigger/targets/fold.h"

/* On more hosts than this, `do` asks first. */
#define UNASKED_MAX 10
#define SHOWN_TARGETS_MAX 2000
#define RECORDED_TARGETS_MAX 200

/* The flags that say how a roll-out proceeds. `retry` repeats them. */
static const enum flag pacing_flags[] = {FLAG_CANARY,   FLAG_MAX_FAIL, FLAG_WAIT_BACK,
                                         FLAG_PARALLEL, FLAG_BATCH,    FLAG_BATCH_WAIT,
                                         FLAG_QUORUM};

static int unwaiting_flag(const struct options *options)
{
    static const enum flag flags[] = {FLAG_NO_WAIT, FLAG_IN, FLAG_SPLAY};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (option_given(options, flags[i]))
            return (int)flags[i];
    return -1;
}

static bool needs_results(enum flag flag)
{
    return flag == FLAG_CANARY || flag == FLAG_MAX_FAIL || flag == FLAG_WAIT_BACK;
}

bool start_check_flags(const struct options *options, struct error *error)
{
    int unwaiting = unwaiting_flag(options);
    for (size_t i = 0; unwaiting >= 0 && i < COUNT_OF(pacing_flags); i++)
        if (needs_results(pacing_flags[i]) && option_given(options, pacing_flags[i]))
            return error_set(error, "--%s needs the results, and --%s does not wait for them",
                             flag_table[pacing_flags[i]].name, flag_table[unwaiting].name);
    if (option_typed(options, FLAG_BATCH_WAIT) && !option_text(options, FLAG_BATCH) &&
        !option_text(options, FLAG_CANARY))
        return error_set(error, "--batch-wait needs --batch or --canary");
    return true;
}

bool start_check_quorum(const struct tool *tool, struct error *error)
{
    size_t total = tool->hosts.count;
    struct share quorum;
    return !option_given(&tool->options, FLAG_QUORUM) ||
           !option_share(&tool->options, FLAG_QUORUM, &quorum) ||
           pace_at_least(quorum, total) <= total ||
           error_set(error, "--quorum asks for more hosts than the %zu selected", total);
}

void start_recall_flags(struct options *options, const json_t *header)
{
    for (size_t i = 0; i < COUNT_OF(pacing_flags); i++) {
        enum flag flag = pacing_flags[i];
        const char *value = wire_text(json_object_get(header, "flags"), flag_table[flag].name);
        if (option_given(options, flag))
            continue;
        if (needs_results(flag) && unwaiting_flag(options) >= 0)
            options_recall(options, flag, NULL);
        else if (value)
            options_recall(options, flag, value);
    }
}

void start_describe_flags(struct buffer *out, const struct options *options)
{
    for (size_t i = 0; i < COUNT_OF(pacing_flags); i++) {
        const struct flag_row *row = &flag_table[pacing_flags[i]];
        if (option_given(options, pacing_flags[i]))
            buffer_printf(out, " --%s%s%s", row->name, row->value ? " " : "",
                          option_text(options, pacing_flags[i]));
    }
}

bool start_inherited_hold(struct jobid *hold, bool *given, struct error *error)
{
    const char *text = getenv("ROUSE_HOLD");
    *given = text && *text;
    return !*given || jobid_parse(text, hold) ||
           error_set(error, "ROUSE_HOLD is \"%s\", which is not the id of a hold", text);
}

char *start_fold_targets(const struct tool *tool, size_t width)
{
    const char **names = xcalloc(tool->hosts.count, sizeof *names);
    for (size_t i = 0; i < tool->hosts.count; i++)
        names[i] = tool->hosts.items[i].name;
    char *folded = fold_names(names, tool->hosts.count);
    struct buffer clipped = {0};
    lines_clip(&clipped, folded, width);
    free(folded);
    free(names);
    return buffer_take(&clipped);
}

struct record *start_record(struct tool *tool, const struct jobid *job, json_t *request,
                            struct error *error)
{
    json_t *flags = json_object();
    for (size_t i = 0; i < COUNT_OF(pacing_flags); i++)
        if (option_given(&tool->options, pacing_flags[i]))
            wire_set_text(flags, flag_table[pacing_flags[i]].name,
                          option_text(&tool->options, pacing_flags[i]));
    json_t *header = json_pack("{s:s,s:O,s:o}", "command", tool->options.command->name, "request",
                               request, "flags", flags);
    if (tool->options.program.count)
        json_object_set_new(header, "with_command", json_true());
    char *targets = start_fold_targets(tool, RECORDED_TARGETS_MAX);
    wire_set_text(header, "targets", targets);
    free(targets);
    records_prune(tool->config.state_dir, tool->config.keep_for_ms);
    struct record *record = record_create(tool->config.state_dir, job, header, &tool->hosts, error);
    json_decref(header);
    return record;
}

bool start_confirm(const struct tool *tool, const json_t *request, struct error *error)
{
    struct buffer question = {0};
    char *targets = start_fold_targets(tool, SHOWN_TARGETS_MAX);
    request_describe(&question, request);
    buffer_printf(&question, "\non %zu host%s: %s\nGo ahead?", tool->hosts.count,
                  wording_plural(tool->hosts.count), targets);
    bool agreed = console_confirm(question.data);
    buffer_free(&question);
    free(targets);
    return agreed || error_set(error, "nothing was sent");
}

static bool is_convergence(const json_t *request)
{
    return strcmp(wire_text(request, "action"), "run") == 0;
}

static struct sweep plan_sweep(struct tool *tool, json_t *request, const struct jobid *job)
{
    const struct options *options = &tool->options;
    size_t total = tool->hosts.count;
    bool waits = unwaiting_flag(options) < 0;
    struct sweep sweep = sweep_new(tool, request);
    struct pace_rules *rules = &sweep.rules;
    struct share share;
    if (!option_text(options, FLAG_PARALLEL) && is_convergence(request) &&
        !option_span_ms(options, FLAG_SPLAY, 0))
        rules->window = START_RUN_WINDOW;
    if (option_share(options, FLAG_BATCH, &share))
        rules->batch = pace_width(share, total);
    rules->batch_wait_ms = option_span_ms(options, FLAG_BATCH_WAIT, 0);
    if (waits && option_share(options, FLAG_CANARY, &share))
        rules->canary = pace_at_least(share, total);
    if (waits && option_share(options, FLAG_MAX_FAIL, &share))
        rules->max_fail = pace_at_most(share, total);

    sweep.adopt_window = !option_given(options, FLAG_PARALLEL);
    sweep.adopt_max_fail = !option_given(options, FLAG_MAX_FAIL);
    /* A --parallel that was meant for a job that waited is no leave to start all at once. */
    bool own_window = waits ? !sweep.adopt_window : option_typed(options, FLAG_PARALLEL);
    sweep.keep_pace =
        !own_window && !option_given(options, FLAG_YES) && !option_span_ms(options, FLAG_SPLAY, 0);
    sweep.plan.kind = TALK_START;
    sweep.plan.job = job;
    sweep.plan.ask_pace = total > 1 && (sweep.adopt_window || sweep.adopt_max_fail);
    sweep.plan.wait_back = option_given(options, FLAG_WAIT_BACK);
    const char *outer_job = getenv("ROUSE_JOB");
    sweep.plan.nested = outer_job && *outer_job;
    return sweep;
}

static bool complete_request(const struct options *options, json_t *request, struct error *error)
{
    struct jobid hold;
    bool held;
    if (!start_inherited_hold(&hold, &held, error))
        return false;
    if (held)
        wire_set_text(request, "hold", hold.text);
    if (unwaiting_flag(options) >= 0)
        json_object_set_new(request, "wait", json_false());
    if (option_span_ms(options, FLAG_IN, 0))
        wire_set_number(request, "delay_ms", option_span_ms(options, FLAG_IN, 0));
    if (option_span_ms(options, FLAG_SPLAY, 0))
        wire_set_number(request, "splay_ms", option_span_ms(options, FLAG_SPLAY, 0));
    return request_check(request, error);
}

static bool pass_guards(const struct sweep *sweep, struct error *error)
{
    const struct tool *tool = sweep->tool;
    const struct options *options = &tool->options;
    const json_t *request = sweep->plan.request;
    size_t total = tool->hosts.count;
    if (!start_check_quorum(tool, error))
        return false;
    if (option_given(options, FLAG_YES) || option_given(options, FLAG_DRY_RUN))
        return true;
    if (!is_convergence(request))
        return total <= UNASKED_MAX || tool->confirmed || !console_can_ask() ||
               start_confirm(tool, request, error);
    if (unwaiting_flag(options) >= 0 && !wire_number(request, "splay_ms", 0) &&
        total > sweep->rules.window)
        return error_set(error,
                         "--%s would start %zu runs at once, more than the window of %zu; spread "
                         "them with --splay, or insist with --yes",
                         flag_table[unwaiting_flag(options)].name, total, sweep->rules.window);
    return true;
}

static struct sweep plan_dry_run(struct tool *tool, json_t *request)
{
    struct sweep sweep = sweep_new(tool, request);
    sweep.rules.window = SWEEP_WIDE;
    return sweep;
}

struct roll_call {
    const struct sweep *job;
    bool *absent;
    size_t ready;
    size_t unmatched;
};

static void conclude(const struct sweep *job, size_t host, struct result *result)
{
    record_result(job->record, host, result);
    report_result(job->report, host, result);
}

static void on_roll_call(void *context, size_t host, struct result *result)
{
    struct roll_call *roll = context;
    if (result->outcome == OUTCOME_OK) {
        roll->ready++;
        return;
    }
    roll->absent[host] = true;
    roll->unmatched += result->outcome == OUTCOME_UNMATCHED;
    /* The job itself was never sent, so there is no doubt that it did not run. */
    if (result->outcome != OUTCOME_UNMATCHED &&
        outcome_kind(result->outcome) != OUTCOME_KIND_NOT_RUN)
        result->outcome = OUTCOME_UNREACHABLE;
    conclude(roll->job, host, result);
}

/* Asks every host first, and if enough are ready, does sweep_run() on those. */
static bool run_with_quorum(const struct sweep *sweep, struct share quorum)
{
    size_t total = sweep->tool->hosts.count;
    json_t *question = json_copy(sweep->plan.request);
    json_object_del(question, "job");
    json_object_set_new(question, "dry_run", json_true());
    struct roll_call roll = {sweep, .absent = xcalloc(total, sizeof(bool))};
    struct sweep asking = plan_dry_run(sweep->tool, question);
    asking.on_result = on_roll_call;
    asking.context = &roll;
    sweep_run(&asking);
    json_decref(question);

    size_t needed = pace_at_least(quorum, total - roll.unmatched);
    /* A default from the configuration cannot ask for more hosts than there are. */
    needed = needed > total ? total : needed;
    bool stands = true;
    if (roll.ready >= needed || signals_first()) {
        struct sweep present = *sweep;
        present.left_out = roll.absent;
        stands = sweep_run(&present);
    } else {
        for (size_t host = 0; host < total; host++) {
            struct result result = {0};
            result_set(&result, OUTCOME_SKIPPED, "no quorum: %zu ready, %zu needed", roll.ready,
                       needed);
            if (!roll.absent[host])
                conclude(sweep, host, &result);
            result_free(&result);
        }
    }
    free(roll.absent);
    return stands;
}

static int dry_run(struct tool *tool, json_t *request)
{
    struct error error;
    struct sweep sweep = plan_dry_run(tool, request);
    if (!(sweep.report = report_new(tool, &(struct report_plan){0}, &error)))
        return tool_refuse(&error);
    sweep_run(&sweep);
    return report_finish(sweep.report);
}

static int start(struct tool *tool, json_t *request)
{
    struct error error;
    struct jobid job = {0};
    struct sweep sweep = plan_sweep(tool, request, &job);
    if (!complete_request(&tool->options, request, &error) || !tool_connect(tool, &error) ||
        !pass_guards(&sweep, &error))
        return tool_refuse(&error);
    if (option_given(&tool->options, FLAG_DRY_RUN))
        return dry_run(tool, request);

    job = jobid_new();
    wire_set_text(request, "job", job.text);
    struct report_plan plan = {&job, .recorded = true, .repeatable = true};
    if (!(sweep.report = report_new(tool, &plan, &error)))
        return tool_refuse(&error);
    if (!(sweep.record = start_record(tool, &job, request, &error))) {
        report_discard(sweep.report);
        return tool_refuse(&error);
    }
    struct share quorum;
    bool stands = option_share(&tool->options, FLAG_QUORUM, &quorum)
                      ? run_with_quorum(&sweep, quorum)
                      : sweep_run(&sweep);
    /* Before the report, whose reader may be slow: `retry` waits for nothing else. */
    record_close(sweep.record);
    if (stands)
        return report_finish(sweep.report);
    /* As after any other refusal, "last" goes on meaning the job before. */
    records_remove(tool->config.state_dir, job.text);
    report_withdraw(sweep.report);
    return STATUS_NOTHING_SENT;
}

int start_job(struct tool *tool, json_t *request)
{
    int status = start(tool, request);
    json_decref(request);
    return status;
}

int command_run(struct tool *tool)
{
    const struct options *options = &tool->options;
    struct error error;
    if (!start_check_flags(options, &error) || !tool_select(tool, 0, &error))
        return tool_refuse(&error);
    json_t *request = request_new("start", options);
    wire_set_text(request, "action", "run");
    request_add_puppet_flags(request, options);
    if (option_given(options, FLAG_UNTIL_STABLE))
        wire_set_number(request, "until_stable", option_number(options, FLAG_UNTIL_STABLE, 1));
    return start_job(tool, request);
}

/* Moves the action and its parameters into the request, and leaves the targets in `words`. */
static bool take_action(struct strlist *words, json_t *request, struct error *error)
{
    struct strlist targets = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < words->count; i++) {
        const char *word = words->items[i];
        if (request_is_parameter(word))
            ok = request_add_parameter(request, word, error);
        else if (wire_text(request, "action"))
            strlist_add(&targets, word);
        else if (text_made_of(word, TEXT_ALNUM "._-"))
            wire_set_text(request, "action", word);
        else
            ok = error_set(error, "\"%s\" is not the name of an action, which comes first", word);
    }
    strlist_free(words);
    *words = targets;
    return ok && (wire_text(request, "action") ||
                  error_set(error, "no action; \"rouse actions HOST\" lists them"));
}

int command_do(struct tool *tool)
{
    struct error error;
    json_t *request = request_new("start", &tool->options);
    if (start_check_flags(&tool->options, &error) &&
        take_action(&tool->options.words, request, &error) && tool_select(tool, 0, &error))
        return start_job(tool, request);
    json_decref(request);
    return tool_refuse(&error);
}
