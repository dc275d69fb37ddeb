#include "trigger/commands/revisit.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/protocol/wire.h"
#include "trigger/commands/commands.h"
#include "trigger/job/records.h"
#include "trigger/job/request.h"
#include "trigger/job/sweep.h"

#define NOT_RECORDED SIZE_MAX
#define ALIVE_POLL_MS 200

static bool find_job(struct revisit *revisit, struct error *error)
{
    const struct tool *tool = revisit->tool;
    const struct strlist *words = &tool->options.words;
    if (!words->count)
        return error_set(error, "no job; give its id, or \"last\"");
    if (strcmp(words->items[0], "last") != 0)
        return jobid_parse(words->items[0], &revisit->job) ||
               error_set(error, "\"%s\" is neither a job id nor \"last\"; see \"rouse jobs\"",
                         words->items[0]);
    struct strlist ids = {0};
    records_list(tool->config.state_dir, 1, &ids);
    bool found = ids.count && jobid_parse(ids.items[0], &revisit->job);
    strlist_free(&ids);
    return found || error_set(error, "there is no last job: none is recorded here");
}

static bool load(struct revisit *revisit, struct error *error)
{
    const struct tool *tool = revisit->tool;
    past_free(&revisit->past);
    if (past_load(&revisit->past, tool->config.state_dir, &revisit->job, error))
        return true;
    bool absent = errno == ENOENT;
    past_free(&revisit->past);
    if (tool->options.words.count > 1)
        return true;
    if (absent)
        error_set(error, "job %s is not recorded here", revisit->job.text);
    return error_set(error, "%s; name its targets to ask the nodes", error->text);
}

/* Hosts that the roll-out has yet to reach know nothing of it, so it is followed from here. */
static bool await_rollout(struct revisit *revisit, struct error *error)
{
    const struct tool *tool = revisit->tool;
    const struct past *past = &revisit->past;
    if (!past->alive || (past->hosts.count == 1 && (past->fates->sent || past->fates->result)))
        return true;
    console_note("waiting for the roll-out to end");
    int64_t began_at_ms = clock_steady_ms();
    int64_t timeout_ms = option_span_ms(&tool->options, FLAG_TIMEOUT, INT64_MAX);
    while (revisit->follows && records_alive(tool->config.state_dir, revisit->job.text)) {
        poll(NULL, 0, ALIVE_POLL_MS);
        revisit->follows = clock_steady_ms() - began_at_ms < timeout_ms;
    }
    return load(revisit, error);
}

/* A new object with a member for each host, holding its number. */
static json_t *index_hosts(const struct hosts *hosts)
{
    json_t *index = json_object();
    for (size_t i = 0; i < hosts->count; i++)
        wire_set_number(index, hosts->items[i].name, (int64_t)i);
    return index;
}

static bool choose_hosts(struct revisit *revisit, struct error *error)
{
    struct tool *tool = revisit->tool;
    bool named = tool->options.words.count > 1;
    if (!(named ? tool_select(tool, 1, error)
                : tool_select_among(tool, &revisit->past.hosts, error)))
        return false;
    size_t count = tool->hosts.count;
    revisit->places = xcalloc(count, sizeof *revisit->places);
    revisit->left_out = xcalloc(count, sizeof *revisit->left_out);
    revisit->described = xcalloc(count, sizeof *revisit->described);
    revisit->outcomes = xcalloc(count, sizeof *revisit->outcomes);
    json_t *index = index_hosts(&revisit->past.hosts);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        int64_t place = wire_number(index, tool->hosts.items[i].name, -1);
        revisit->places[i] = place < 0 ? NOT_RECORDED : (size_t)place;
        if (place < 0 && revisit->past.header && revisit->purpose == PURPOSE_RETRY)
            ok = error_set(error, "%s was not a target of job %s", tool->hosts.items[i].name,
                           revisit->job.text);
    }
    json_decref(index);
    return ok;
}

bool revisit_begin(struct revisit *revisit, struct error *error)
{
    struct tool *tool = revisit->tool;
    revisit->follows = option_given(&tool->options, FLAG_FOLLOW);
    if (!find_job(revisit, error) || !load(revisit, error) ||
        (revisit->follows && !await_rollout(revisit, error)) || !choose_hosts(revisit, error) ||
        !tool_connect(tool, error))
        return false;
    if (revisit->past.header && !revisit->past.alive)
        revisit->record = record_reopen(tool->config.state_dir, &revisit->job);
    return true;
}

void revisit_end(struct revisit *revisit)
{
    record_close(revisit->record);
    past_free(&revisit->past);
    json_decref(revisit->request);
    free(revisit->places);
    free(revisit->left_out);
    free(revisit->described);
    free(revisit->outcomes);
}

bool revisit_is_hold(const struct revisit *revisit)
{
    const char *operation = wire_text(json_object_get(revisit->past.header, "request"), "op");
    return operation && strcmp(operation, "start") != 0;
}

/* Fills in what the record says, and returns whether the node must be asked as well. */
static bool must_ask(const struct revisit *revisit, size_t host, struct result *recorded)
{
    const struct past *past = &revisit->past;
    size_t place = revisit->places[host];
    if (place == NOT_RECORDED)
        return true;
    bool final = past_result(past, place, recorded);
    if (revisit->purpose == PURPOSE_CANCEL)
        return !final || (revisit_is_hold(revisit) && recorded->outcome == OUTCOME_OK);
    if (final)
        return revisit->purpose == PURPOSE_SHOW && !past_has_output(past, place);
    return past->fates[place].sent || !past->alive;
}

static void adjust(void *context, size_t host, struct talk_plan *plan)
{
    const struct revisit *revisit = context;
    size_t place = revisit->places[host];
    const struct past_host *fate = place == NOT_RECORDED ? NULL : &revisit->past.fates[place];
    plan->was_accepted = fate && fate->accepted;
    plan->was_volatile = fate && fate->is_volatile;
    /* A node that has lost a job which it accepted would say that it never ran. */
    if (revisit->purpose == PURPOSE_CANCEL || plan->was_accepted)
        return;
    /* Settling keeps the job from starting, which a look must not do to a roll-out under way. */
    plan->settle = revisit->purpose == PURPOSE_RETRY || (fate && !revisit->past.alive);
}

static void on_accepted(void *context, size_t host, const json_t *line)
{
    static const char *const members[] = {"action", "params", "until_stable"};
    struct revisit *revisit = context;
    if (!wire_text(line, "action"))
        return;
    json_t *request = json_object();
    for (size_t i = 0; i < COUNT_OF(members); i++)
        json_object_set(request, members[i], json_object_get(line, members[i]));
    json_t *reason =
        json_incref(json_object_get(revisit->request ? revisit->request : line, "reason"));
    json_object_set_new(request, "reason", reason);
    revisit->described[host] = true;
    revisit->disputed |= revisit->request && !json_equal(revisit->request, request);
    json_decref(revisit->request);
    revisit->request = request;
}

/* The node was asked, and did not say what became of the job. */
static void fall_back(const struct revisit *revisit, size_t place, struct result *result)
{
    struct result recorded = {0};
    bool final = past_result(&revisit->past, place, &recorded);
    if (outcome_kind(recorded.outcome) == OUTCOME_KIND_OPEN ||
        recorded.outcome == OUTCOME_STARTED || (final && revisit_is_hold(revisit))) {
        const char *cause = result->message ? result->message : "it has no record of the job";
        if (result->outcome == OUTCOME_UNKNOWN)
            result_set(&recorded, OUTCOME_UNKNOWN, "%s", cause);
        else
            result_set(&recorded, OUTCOME_UNKNOWN, "cannot ask the node (%s): %s",
                       outcome_name(result->outcome), cause);
    }
    result_free(result);
    *result = recorded;
}

/* A final outcome stands, whatever a node that is asked for the output has lost since. */
static bool contradicts_record(const struct revisit *revisit, size_t place,
                               const struct result *result)
{
    if (revisit->purpose != PURPOSE_SHOW || place == NOT_RECORDED)
        return false;
    struct result recorded = {0};
    bool differs =
        past_result(&revisit->past, place, &recorded) && recorded.outcome != result->outcome;
    result_free(&recorded);
    return differs;
}

/* The roll-out stopped for that timeout, so a later outcome must not pass for the first. */
static void mention_timeout(struct result *result)
{
    const char *since =
        result->outcome == OUTCOME_OK ? "the node came back later" : result->message;
    result_set(result, result->outcome, "first reported as timeout%s%s", since ? "; " : "",
               since ? since : "");
}

static void on_result(void *context, size_t host, struct result *result)
{
    struct revisit *revisit = context;
    size_t place = revisit->places[host];
    bool answered = result->about_job && !contradicts_record(revisit, place, result);
    /* A reboot that has been announced, and has yet to be seen. */
    if (result->outcome == OUTCOME_STARTED)
        result->outcome = OUTCOME_RUNNING;
    if (place != NOT_RECORDED && answered && revisit->past.fates[place].timed_out)
        mention_timeout(result);
    if (place != NOT_RECORDED && answered)
        record_result(revisit->record, place, result);
    else if (place != NOT_RECORDED)
        fall_back(revisit, place, result);
    else if (!answered && result->outcome == OUTCOME_SKIPPED)
        result_set(result, OUTCOME_UNKNOWN, "rouse was interrupted before it asked the node");
    /* It was asked because it was open, and only the node can close it. */
    revisit->outcomes[host] = answered ? result->outcome : OUTCOME_UNKNOWN;
}

void revisit_gather(struct revisit *revisit, struct report *report)
{
    struct tool *tool = revisit->tool;
    for (size_t host = 0; host < tool->hosts.count; host++) {
        struct result recorded = {0};
        revisit->left_out[host] = !must_ask(revisit, host, &recorded);
        revisit->outcomes[host] = recorded.outcome;
        if (revisit->left_out[host] && report)
            report_result(report, host, &recorded);
        result_free(&recorded);
    }
    json_t *request =
        request_new(revisit->purpose == PURPOSE_CANCEL ? "cancel" : "show", &tool->options);
    json_object_del(request, "where"); /* those two are for the job that a retry starts */
    json_object_del(request, "dry_run");
    wire_set_text(request, "job", revisit->job.text);
    if (revisit->follows)
        json_object_set_new(request, "wait", json_true());
    struct sweep sweep = sweep_new(tool, request);
    if (revisit->purpose == PURPOSE_RETRY)
        sweep.rules.window = SWEEP_WIDE;
    sweep.plan.kind = TALK_REVISIT;
    sweep.plan.job = &revisit->job;
    sweep.left_out = revisit->left_out;
    sweep.report = report;
    sweep.adjust = adjust;
    sweep.on_accepted = on_accepted;
    sweep.on_result = on_result;
    sweep.context = revisit;
    sweep_run(&sweep);
    json_decref(request);
}

size_t revisit_count(const struct revisit *revisit, size_t counts[OUTCOME_COUNT])
{
    const struct past *past = &revisit->past;
    size_t total = revisit->tool->hosts.count;
    bool *chosen = xcalloc(past->hosts.count + 1, sizeof *chosen);
    for (size_t host = 0; host < total; host++) {
        counts[revisit->outcomes[host]]++;
        if (revisit->places[host] != NOT_RECORDED)
            chosen[revisit->places[host]] = true;
    }
    for (size_t place = 0; place < past->hosts.count; place++) {
        if (chosen[place])
            continue;
        struct result recorded = {0};
        past_result(past, place, &recorded);
        counts[recorded.outcome]++;
        total++;
        result_free(&recorded);
    }
    free(chosen);
    return total;
}

static int show_or_cancel(struct tool *tool, enum purpose purpose)
{
    struct revisit revisit = {tool, .purpose = purpose};
    struct error error;
    struct report *report = NULL;
    if (revisit_begin(&revisit, &error)) {
        struct report_plan plan = {&revisit.job, .recorded = revisit.past.header != NULL,
                                   .repeatable = !revisit_is_hold(&revisit)};
        report = report_new(tool, &plan, &error);
    }
    if (report)
        revisit_gather(&revisit, report);
    int status = report ? report_finish(report) : tool_refuse(&error);
    revisit_end(&revisit);
    return status;
}

int command_show(struct tool *tool)
{
    return show_or_cancel(tool, PURPOSE_SHOW);
}

int command_cancel(struct tool *tool)
{
    return show_or_cancel(tool, PURPOSE_CANCEL);
}
