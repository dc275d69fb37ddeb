#include "trigger/commands/revisit.h"

#include <errno.h>
#include <poll.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "trigger/commands/commands.h"
#include "trigger/history/history.h"
#include "trigger/process/console.h"
#include "trigger/rollout/fanout.h"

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
    history_list(tool->config.state_dir, 1, &ids);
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
    if (tool_has_targets(tool, 1))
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
    if (!past->alive || (past->hosts.count == 1 && (past->marks->sent || past->marks->last)))
        return true;
    console_note("waiting for the roll-out to end");
    int64_t began_at_ms = clock_steady_ms();
    int64_t timeout_ms = option_span_ms(&tool->options, FLAG_TIMEOUT, INT64_MAX);
    while (revisit->follows && history_alive(tool->config.state_dir, revisit->job.text)) {
        poll(NULL, 0, ALIVE_POLL_MS);
        revisit->follows = clock_steady_ms() - began_at_ms < timeout_ms;
    }
    return load(revisit, error);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct host *)a)->name, ((const struct host *)b)->name);
}

static void keep_host(UNUSED void *host)
{
}

static bool place_hosts(struct revisit *revisit, struct error *error)
{
    const struct tool *tool = revisit->tool;
    size_t count = tool->fleet.hosts.count;
    revisit->places = xcalloc(count, sizeof *revisit->places);
    revisit->left_out = xcalloc(count, sizeof *revisit->left_out);
    revisit->described = xcalloc(count, sizeof *revisit->described);
    revisit->outcomes = xcalloc(count, sizeof *revisit->outcomes);
    const struct hosts *recorded = &revisit->past.hosts;
    void *index = NULL;
    for (size_t i = 0; i < recorded->count; i++)
        tsearch(&recorded->items[i], &index, compare_names);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct host **found = tfind(&tool->fleet.hosts.items[i], &index, compare_names);
        revisit->places[i] = found ? (size_t)(*found - recorded->items) : NOT_RECORDED;
        if (!found && revisit_has_record(revisit) && revisit->purpose == PURPOSE_RETRY)
            ok = error_set(error, "%s was not a target of job %s", tool->fleet.hosts.items[i].name,
                           revisit->job.text);
    }
    tdestroy(index, keep_host);
    return ok;
}

static bool choose_hosts(struct revisit *revisit, struct error *error)
{
    struct tool *tool = revisit->tool;
    bool named = tool_has_targets(tool, 1);
    return (named ? tool_select(tool, 1, error)
                  : tool_select_among(tool, &revisit->past.hosts, error)) &&
           place_hosts(revisit, error);
}

bool revisit_begin(struct revisit *revisit, struct error *error)
{
    struct tool *tool = revisit->tool;
    revisit->follows = option_given(&tool->options, FLAG_FOLLOW);
    if (!find_job(revisit, error) || !load(revisit, error) ||
        (revisit->follows && !await_rollout(revisit, error)) || !choose_hosts(revisit, error) ||
        !tool_connect(tool, error))
        return false;
    if (revisit_has_record(revisit) && !revisit->past.alive)
        revisit->record = record_reopen(tool->config.state_dir, &revisit->job);
    return true;
}

void revisit_end(struct revisit *revisit)
{
    record_close(revisit->record);
    past_free(&revisit->past);
    request_free(&revisit->request);
    review_free(revisit->review);
    free(revisit->places);
    free(revisit->left_out);
    free(revisit->described);
    free(revisit->outcomes);
}

bool revisit_has_record(const struct revisit *revisit)
{
    return revisit->past.hosts.count > 0;
}

bool revisit_is_hold(const struct revisit *revisit)
{
    return revisit_has_record(revisit) && revisit->past.header.request.op != OP_START;
}

/* Fills in what the record says, and returns whether the node must be asked as well. */
static bool must_ask(const struct revisit *revisit, size_t host, struct answer *recorded)
{
    const struct past *past = &revisit->past;
    size_t place = revisit->places[host];
    if (place == NOT_RECORDED)
        return true;
    bool final = past_answer(past, place, recorded);
    if (revisit->purpose == PURPOSE_CANCEL)
        return !final || (revisit_is_hold(revisit) && recorded->result.outcome == OUTCOME_OK);
    if (final && revisit->purpose == PURPOSE_REVIEW)
        return !past_has_events(past, place);
    if (final)
        return revisit->purpose == PURPOSE_SHOW &&
               !(past_has_output(past, place) && past_has_events(past, place));
    return past->marks[place].sent || !past->alive;
}

static void adjust(void *context, size_t host, struct exchange_plan *plan)
{
    const struct revisit *revisit = context;
    size_t place = revisit->places[host];
    const struct past_host *marks = place == NOT_RECORDED ? NULL : &revisit->past.marks[place];
    plan->was_accepted = marks && marks->accepted;
    plan->was_volatile = marks && marks->is_volatile;
    /* A node that has lost a job which it accepted would say that it never ran. */
    if (revisit->purpose == PURPOSE_CANCEL || plan->was_accepted)
        return;
    /* Settling keeps the job from starting, so `show` leaves a roll-out under way unsettled. */
    plan->settle = revisit->purpose == PURPOSE_RETRY || (marks && !revisit->past.alive);
}

static void on_accepted(void *context, size_t host, const struct reply *reply)
{
    struct revisit *revisit = context;
    struct request *first = &revisit->request;
    if (!reply->action)
        return;
    revisit->described[host] = true;
    if (first->action)
        revisit->disputed |= strcmp(first->action, reply->action) != 0 ||
                             !strmap_equal(&first->params, &reply->params) ||
                             first->until_stable != reply->until_stable ||
                             first->enforce != reply->enforce;
    else
        *first = request_copy(&(struct request){
            OP_START, .reason = reply->reason, .action = reply->action, .params = reply->params,
            .until_stable = reply->until_stable, .diff = reply->diff, .enforce = reply->enforce});
}

/* The node was asked, and did not say what became of the job. */
static void fall_back(const struct revisit *revisit, size_t place, struct answer *answer)
{
    struct answer recorded = {0};
    bool final = past_answer(&revisit->past, place, &recorded);
    if (outcome_kind(recorded.result.outcome) == OUTCOME_KIND_OPEN ||
        recorded.result.outcome == OUTCOME_STARTED || (final && revisit_is_hold(revisit))) {
        const char *cause =
            answer->result.message ? answer->result.message : "it has no record of the job";
        if (answer->result.outcome == OUTCOME_UNKNOWN)
            result_set(&recorded.result, OUTCOME_UNKNOWN, "%s", cause);
        else
            result_set(&recorded.result, OUTCOME_UNKNOWN, "cannot ask the node (%s): %s",
                       outcome_name(answer->result.outcome), cause);
    }
    answer_free(answer);
    *answer = recorded;
}

/* A final outcome stands, whatever a node that is asked for the output has lost since. */
static bool contradicts_record(const struct revisit *revisit, size_t place,
                               const struct answer *answer)
{
    if (revisit->purpose != PURPOSE_SHOW || place == NOT_RECORDED)
        return false;
    struct answer recorded = {0};
    bool differs = past_answer(&revisit->past, place, &recorded) &&
                   recorded.result.outcome != answer->result.outcome;
    answer_free(&recorded);
    return differs;
}

/* The roll-out stopped for that timeout, so a later outcome must not pass for the first. */
static void mention_timeout(struct answer *answer)
{
    const char *since =
        answer->result.outcome == OUTCOME_OK ? "the node came back later" : answer->result.message;
    result_set(&answer->result, answer->result.outcome, "first reported as timeout%s%s",
               since ? "; " : "", since ? since : "");
}

static void on_answer(void *context, size_t host, struct answer *answer)
{
    struct revisit *revisit = context;
    size_t place = revisit->places[host];
    review_judge(revisit->review, host, answer);
    bool answered = answer->about_job && !contradicts_record(revisit, place, answer);
    /* A reboot that has been announced, and has yet to be seen. */
    if (answer->result.outcome == OUTCOME_STARTED)
        answer->result.outcome = OUTCOME_RUNNING;
    if (place != NOT_RECORDED && answered && revisit->past.marks[place].timed_out)
        mention_timeout(answer);
    if (place != NOT_RECORDED && answered)
        record_answer(revisit->record, place, answer);
    else if (place != NOT_RECORDED)
        fall_back(revisit, place, answer);
    else if (!answered && answer->result.outcome == OUTCOME_SKIPPED)
        result_set(&answer->result, OUTCOME_UNKNOWN,
                   "rouse was interrupted before it asked the node");
    /* It was asked because it was open, and only the node can close it. */
    revisit->outcomes[host] = answered ? answer->result.outcome : OUTCOME_UNKNOWN;
    revisit->has_unreviewed |= answer->result.cause == CAUSE_UNREVIEWED;
    if (revisit->findings)
        review_note(revisit->findings, host, answer);
}

void revisit_gather(struct revisit *revisit, struct report *report)
{
    struct tool *tool = revisit->tool;
    const struct jobid *preview = &revisit->past.header.preview;
    for (size_t host = 0; host < tool->fleet.hosts.count; host++) {
        struct answer recorded = {0};
        revisit->left_out[host] = !must_ask(revisit, host, &recorded);
        revisit->outcomes[host] = recorded.result.outcome;
        if (revisit->left_out[host] && report)
            report_answer(report, host, &recorded);
        if (revisit->left_out[host] && revisit->findings)
            review_note(revisit->findings, host, &recorded);
        /* A node does not know that its run was held to a preview. */
        if (!revisit->left_out[host] && preview->text[0] && !revisit->review &&
            revisit->purpose != PURPOSE_REVIEW)
            revisit->review = revisit_review(tool, preview);
        answer_free(&recorded);
    }
    /* Neither op carries --where or --dry-run, which are for the job that a retry starts. */
    struct request request =
        tool_request(tool, revisit->purpose == PURPOSE_CANCEL ? OP_CANCEL : OP_SHOW);
    request.job = revisit->job;
    request.wait = revisit->follows ? MAYBE_TRUE : MAYBE_UNSAID;
    struct fanout fanout = tool_fanout(tool, &request);
    if (revisit->purpose == PURPOSE_RETRY || revisit->purpose == PURPOSE_REVIEW)
        fanout.rules.window = FANOUT_WIDE;
    fanout.plan.kind = EXCHANGE_REVISIT;
    fanout.plan.job = &revisit->job;
    fanout.left_out = revisit->left_out;
    fanout.report = report;
    fanout.adjust = adjust;
    fanout.on_accepted = on_accepted;
    fanout.on_answer = on_answer;
    fanout.context = revisit;
    fanout_run(&fanout);
    request_free(&request);
}

struct review *revisit_gather_review(struct revisit *revisit)
{
    struct review *findings = revisit->findings = review_new(revisit->tool->fleet.hosts.count);
    revisit_gather(revisit, NULL);
    revisit->findings = NULL;
    return findings;
}

struct review *revisit_review(struct tool *tool, const struct jobid *preview)
{
    struct revisit revisit = {tool, PURPOSE_REVIEW, .job = *preview};
    struct error unused; /* without a record, the nodes are asked */
    if (!past_load(&revisit.past, tool->config.state_dir, preview, &unused))
        past_free(&revisit.past);
    place_hosts(&revisit, &unused);
    struct review *review = revisit_gather_review(&revisit);
    revisit_end(&revisit);
    return review;
}

size_t revisit_count(const struct revisit *revisit, size_t counts[OUTCOME_COUNT])
{
    const struct past *past = &revisit->past;
    size_t total = revisit->tool->fleet.hosts.count;
    bool *chosen = xcalloc(past->hosts.count + 1, sizeof *chosen);
    for (size_t host = 0; host < total; host++) {
        counts[revisit->outcomes[host]]++;
        if (revisit->places[host] != NOT_RECORDED)
            chosen[revisit->places[host]] = true;
    }
    for (size_t place = 0; place < past->hosts.count; place++) {
        if (chosen[place])
            continue;
        struct answer recorded = {0};
        past_answer(past, place, &recorded);
        counts[recorded.result.outcome]++;
        total++;
        answer_free(&recorded);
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
        struct report_plan plan = {&revisit.job, .recorded = revisit_has_record(&revisit),
                                   .repeatable = !revisit_is_hold(&revisit)};
        struct report_style style = tool_style(tool);
        report = report_new(&tool->fleet, &style, &plan, &error);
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
    struct error error;
    if (option_given(&tool->options, FLAG_BY))
        return command_cancel_by(tool);
    if (!option_given(&tool->options, FLAG_DRY_RUN))
        return show_or_cancel(tool, PURPOSE_CANCEL);
    error_set(&error, "--dry-run goes with --by; \"rouse show\" tells where a job stands");
    return tool_refuse(&error);
}
