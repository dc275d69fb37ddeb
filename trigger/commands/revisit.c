#include "trigger/commands/revisit.h"

#include <errno.h>
#include <poll.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "trigger/commands/commands.h"
#include "trigger/history/history.h"
#include "trigger/history/last.h"
#include "trigger/process/console.h"
#include "trigger/rollout/fanout.h"

#define ALIVE_POLL_MS 200

bool revisit_find_job(const struct tool *tool, bool looking, struct jobid *job, struct error *error)
{
    const struct strlist *words = &tool->options.words;
    if (!words->count)
        return error_set(error, "no job; give its id, or \"last\"");
    if (strcmp(words->items[0], "last") != 0)
        return jobid_parse(words->items[0], job) ||
               error_set(error, "\"%s\" is neither a job id nor \"last\"; see \"rouse jobs\"",
                         words->items[0]);
    struct last last = last_find(tool->config.state_dir);
    *job = last.job;
    if (*last.command && !looking)
        return error_set(error,
                         "the last command was \"%s\", which is no job; give that command "
                         "again, or an id from \"rouse jobs\"",
                         last.command);
    if (!job->text[0])
        return error_set(error, "there is no last job: none is recorded here");
    if (*last.command)
        console_note("the last command, \"%s\", was no job; this is the job before it",
                     last.command);
    return true;
}

/* A resume may follow its pause at once, while the hosts under way are still finishing. */
static void await_pause(const struct revisit *revisit)
{
    const char *state_dir = revisit->tool->config.state_dir;
    if (!history_is_pausing(state_dir, revisit->job.text))
        return;
    console_note("waiting for the pause to take effect");
    while (history_is_pausing(state_dir, revisit->job.text))
        poll(NULL, 0, ALIVE_POLL_MS);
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
    revisit->presences = xcalloc(count, sizeof *revisit->presences);
    if (revisit->purpose == PURPOSE_RESUME)
        revisit->answers = xcalloc(count, sizeof *revisit->answers);
    revisit->outcomes = xcalloc(count, sizeof *revisit->outcomes);
    const struct hosts *recorded = &revisit->past.hosts;
    void *index = NULL;
    for (size_t i = 0; i < recorded->count; i++)
        tsearch(&recorded->items[i], &index, compare_names);
    /* The record of someone else's job has only the hosts that were named when it was resumed. */
    bool keeps_to_record = revisit_has_record(revisit) && revisit->purpose >= PURPOSE_RETRY &&
                           !header_is_from(&revisit->past.header, "resume");
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct host **found = tfind(&tool->fleet.hosts.items[i], &index, compare_names);
        revisit->places[i] = found ? (size_t)(*found - recorded->items) : PAST_NOWHERE;
        if (found && (*found)->via && !option_given(&tool->options, FLAG_VIA))
            tool->fleet.hosts.items[i].via = (*found)->via;
        if (!found && keeps_to_record)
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
    if (!revisit_find_job(tool, revisit->purpose == PURPOSE_SHOW, &revisit->job, error))
        return false;
    if (revisit->purpose == PURPOSE_RESUME)
        await_pause(revisit);
    if (!load(revisit, error) || (revisit->follows && !await_rollout(revisit, error)) ||
        !choose_hosts(revisit, error) || !tool_connect(tool, error))
        return false;
    if (revisit_has_record(revisit) && !revisit->past.alive)
        revisit->record = record_reopen(tool->config.state_dir, &revisit->job);
    const struct request *recorded = &revisit->past.header.request;
    terms_merge(&revisit->terms, &recorded->pace, &recorded->where);
    if (revisit->past.header.preview.text[0])
        revisit->terms.preview = revisit->past.header.preview;
    return true;
}

void revisit_end(struct revisit *revisit)
{
    record_close(revisit->record);
    past_free(&revisit->past);
    request_free(&revisit->request);
    free(revisit->places);
    free(revisit->left_out);
    for (size_t host = 0; revisit->answers && host < revisit->tool->fleet.hosts.count; host++)
        answer_free(&revisit->answers[host]);
    review_free(revisit->review);
    terms_free(&revisit->terms);
    free(revisit->answers);
    free(revisit->presences);
    free(revisit->outcomes);
}

bool revisit_has_record(const struct revisit *revisit)
{
    return revisit->past.hosts.count > 0;
}

bool revisit_is_push(const struct revisit *revisit)
{
    return revisit_has_record(revisit) && revisit->past.header.request.op == OP_CRL;
}

bool revisit_is_hold(const struct revisit *revisit)
{
    return revisit_has_record(revisit) && revisit->past.header.request.op != OP_START &&
           !revisit_is_push(revisit);
}

/* Whether, for all that the record knows, someone else may since have resumed the job there. */
static bool may_have_gone_on(const struct revisit *revisit, size_t place, enum outcome recorded)
{
    enum outcome_kind kind = outcome_kind(recorded);
    const struct past_host *marks = &revisit->past.marks[place];
    return revisit->past.header.request.op == OP_START && !marks->accepted &&
           (kind == OUTCOME_KIND_NOT_RUN || (kind == OUTCOME_KIND_FAILED && !marks->sent));
}

/* Fills in what the record says, and returns whether the node must be asked as well. */
static bool must_ask(struct revisit *revisit, size_t host, struct answer *recorded)
{
    const struct past *past = &revisit->past;
    size_t place = revisit->places[host];
    if (place == PAST_NOWHERE)
        return true;
    bool final = past_answer(past, place, recorded);
    enum outcome outcome = recorded->result.outcome;
    bool may_differ = final && may_have_gone_on(revisit, place, outcome);
    if (final && !may_differ)
        revisit->presences[host] = FOUND_ON_RECORD;
    if (revisit_is_push(revisit))
        return false;
    if (revisit->purpose == PURPOSE_CANCEL)
        return !final || may_differ || (revisit_is_hold(revisit) && outcome == OUTCOME_OK);
    /* A host that was down is not waited for here. A retry settles it when its turn comes. */
    if (may_differ)
        return !past->alive && outcome != OUTCOME_UNREACHABLE && outcome != OUTCOME_UNTRUSTED;
    if (final && revisit->purpose == PURPOSE_REVIEW)
        return !past_has_events(past, place);
    if (final)
        return revisit->purpose == PURPOSE_SHOW &&
               !(past_has_output(past, place) && past_has_events(past, place));
    return past->marks[place].sent || !past->alive;
}

static bool is_final_on_record(const struct revisit *revisit, size_t place, enum outcome *outcome)
{
    struct answer recorded = {0};
    bool final = place != PAST_NOWHERE && past_answer(&revisit->past, place, &recorded);
    *outcome = recorded.result.outcome;
    answer_free(&recorded);
    return final;
}

static void adjust(void *context, size_t host, struct exchange_plan *plan)
{
    const struct revisit *revisit = context;
    size_t place = revisit->places[host];
    const struct past_host *marks = place == PAST_NOWHERE ? NULL : &revisit->past.marks[place];
    plan->was_accepted = marks && marks->accepted;
    plan->was_volatile = marks && marks->is_volatile;
    /* A node that has lost a job which it accepted would say that it never ran. */
    if (revisit->purpose == PURPOSE_CANCEL || plan->was_accepted)
        return;
    /* Settling keeps the job from starting, so `show` does it only where the record is in doubt. */
    enum outcome unused;
    plan->settle =
        revisit->settles || (revisit->purpose == PURPOSE_SHOW && marks && !revisit->past.alive &&
                             !is_final_on_record(revisit, place, &unused));
}

static enum presence presence_in(const struct revisit *revisit, size_t host,
                                 const struct reply *reply)
{
    size_t place = revisit->places[host];
    /* A node with 1.0.0 knows nothing of gates, so there the record must tell. */
    bool own = !reply->pace.count && place != PAST_NOWHERE && revisit->past.marks[place].sent;
    if (reply->gates)
        return reply->gates == GATES_FAILED ? FOUND_GATE_FAILED : FOUND_JOB;
    return pace_has_final_gate(own ? &revisit->past.header.request.pace : &reply->pace)
               ? FOUND_BEFORE_GATES
               : FOUND_JOB;
}

/* A node with 1.0.0 keeps neither of these, so only those that keep the pace must agree. */
static void compare_newer_members(struct revisit *revisit, const struct reply *reply, bool is_first)
{
    struct request *first = &revisit->request;
    if (is_first) {
        first->diff = reply->diff;
        first->retry_of = strlist_copy(&reply->retry_of);
    }
    revisit->disputed |=
        first->diff != reply->diff || !strlist_equal(&first->retry_of, &reply->retry_of);
}

static void on_accepted(void *context, size_t host, const struct reply *reply)
{
    struct revisit *revisit = context;
    struct request *first = &revisit->request;
    if (!reply->action || revisit->presences[host] == FOUND_ON_RECORD)
        return;
    revisit->presences[host] = presence_in(revisit, host, reply);
    bool knew_pace = revisit->terms.reported;
    terms_merge(&revisit->terms, &reply->pace, &reply->where);
    if (first->action)
        revisit->disputed |= strcmp(first->action, reply->action) != 0 ||
                             !strmap_equal(&first->params, &reply->params) ||
                             first->until_stable != reply->until_stable ||
                             first->enforce != reply->enforce;
    else
        *first = request_copy(&(struct request){
            OP_START, .reason = reply->reason, .action = reply->action, .params = reply->params,
            .until_stable = reply->until_stable, .enforce = reply->enforce});
    if (reply->pace.count && revisit->terms.reported)
        compare_newer_members(revisit, reply, !knew_pace);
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

/*
 * A final outcome stands, whatever a node that is asked for the output has lost since. So does the
 * cause for which a host was left out, when all that the node adds is that the job never came.
 */
static bool yields_to_record(const struct revisit *revisit, size_t host, enum outcome said)
{
    enum outcome recorded;
    if (!is_final_on_record(revisit, revisit->places[host], &recorded))
        return false;
    if (revisit->presences[host] == FOUND_ON_RECORD)
        return revisit->purpose == PURPOSE_SHOW && said != recorded;
    return revisit->presences[host] == FOUND_SETTLED &&
           (said != OUTCOME_CANCELLED || revisit->purpose == PURPOSE_SHOW);
}

/* A node knows how the job went, but a host has succeeded only once it is through its gates. */
static void apply_gates(enum presence presence, struct result *result)
{
    if (result->outcome != OUTCOME_OK && result->outcome != OUTCOME_CHANGED)
        return;
    if (presence == FOUND_GATE_FAILED)
        result_set(result, OUTCOME_FAILED, STEPS_GATE_FAILED_ELSEWHERE);
    else if (presence == FOUND_BEFORE_GATES)
        result_set(result, OUTCOME_RUNNING,
                   "the job has ended, but not its --check or --after; \"rouse resume\" "
                   "finishes them if the roll-out was cut off");
}

/* The roll-out stopped for that timeout, so a later outcome must not pass for the first. */
static void mention_timeout(struct answer *answer)
{
    const char *since =
        answer->result.outcome == OUTCOME_OK ? "the node came back later" : answer->result.message;
    result_set(&answer->result, answer->result.outcome, "first reported as timeout%s%s",
               since ? "; " : "", since ? since : "");
}

/* What a retry or a resume is to make of a host whose node did not say what became of the job. */
static enum outcome outcome_unsaid(const struct revisit *revisit, size_t host, enum outcome said)
{
    size_t place = revisit->places[host];
    enum outcome recorded;
    if (is_final_on_record(revisit, place, &recorded))
        return recorded;
    if (revisit->presences[host] == FOUND_MISSING)
        return OUTCOME_SKIPPED;
    /* Under the same id it cannot run twice, whatever has happened there. */
    if (revisit->purpose == PURPOSE_RESUME && place == PAST_NOWHERE &&
        outcome_kind(said) == OUTCOME_KIND_NOT_RUN)
        return said;
    return OUTCOME_UNKNOWN;
}

static void keep_answer(struct revisit *revisit, size_t host, struct answer *answer)
{
    if (revisit->findings)
        review_note(revisit->findings, host, answer);
    if (!revisit->answers)
        return;
    answer_free(&revisit->answers[host]);
    revisit->answers[host] = *answer;
    revisit->answers[host].op = OP_START;
    *answer = (struct answer){0};
}

static void on_answer(void *context, size_t host, struct answer *answer)
{
    struct revisit *revisit = context;
    struct result *result = &answer->result;
    enum presence *presence = &revisit->presences[host];
    size_t place = revisit->places[host];
    bool recorded = place != PAST_NOWHERE;
    bool was_accepted = recorded && revisit->past.marks[place].accepted;
    if (*presence != FOUND_ON_RECORD && *presence < FOUND_JOB && !was_accepted)
        *presence = answer->about_job                    ? FOUND_SETTLED
                    : result->missing && !result->pruned ? FOUND_MISSING
                                                         : FOUND_NOTHING;
    review_judge(revisit->review, host, answer);
    bool answered = answer->about_job && !yields_to_record(revisit, host, result->outcome);
    /* A reboot that has been announced, and has yet to be seen. */
    if (result->outcome == OUTCOME_STARTED)
        result->outcome = OUTCOME_RUNNING;
    apply_gates(*presence, result);
    revisit->outcomes[host] =
        answered ? result->outcome : outcome_unsaid(revisit, host, result->outcome);
    if (recorded && answered && revisit->past.marks[place].timed_out)
        mention_timeout(answer);
    /* A final outcome on record would keep a resume from running the --after that is owed. */
    if (recorded && answered && *presence != FOUND_BEFORE_GATES)
        record_answer(revisit->record, place, answer);
    else if (recorded && !answered)
        fall_back(revisit, place, answer);
    else if (!answered && result->outcome == OUTCOME_SKIPPED)
        result_set(result, OUTCOME_UNKNOWN, "rouse was interrupted before it asked the node");
    revisit->has_unreviewed |= result->cause == CAUSE_UNREVIEWED;
    keep_answer(revisit, host, answer);
}

static void ask_nodes(struct revisit *revisit, struct report *report)
{
    struct tool *tool = revisit->tool;
    /* Neither op carries --where or --dry-run, which are for the job that a retry starts. */
    struct request request =
        tool_request(tool, revisit->purpose == PURPOSE_CANCEL ? OP_CANCEL : OP_SHOW);
    request.job = revisit->job;
    request.wait = revisit->follows ? MAYBE_TRUE : MAYBE_UNSAID;
    struct fanout fanout = tool_fanout(tool, &request);
    if (revisit->purpose >= PURPOSE_REVIEW)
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

void revisit_gather(struct revisit *revisit, struct report *report)
{
    const struct jobid *preview = &revisit->terms.preview;
    for (size_t host = 0; host < revisit->tool->fleet.hosts.count; host++) {
        struct answer recorded = {0};
        revisit->left_out[host] = !must_ask(revisit, host, &recorded);
        revisit->outcomes[host] = recorded.result.outcome;
        if (revisit->left_out[host] && report)
            report_answer(report, host, &recorded);
        else if (revisit->left_out[host])
            keep_answer(revisit, host, &recorded);
        /* A node does not know that its run was held to a preview. */
        if (!revisit->left_out[host] && preview->text[0] && !revisit->review &&
            revisit->purpose != PURPOSE_REVIEW)
            revisit->review = revisit_review(revisit->tool, preview);
        answer_free(&recorded);
    }
    ask_nodes(revisit, report);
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

void revisit_await_running(struct revisit *revisit)
{
    for (size_t host = 0; host < revisit->tool->fleet.hosts.count; host++)
        revisit->left_out[host] = revisit->outcomes[host] != OUTCOME_RUNNING;
    revisit->follows = true;
    ask_nodes(revisit, NULL);
    revisit->follows = false;
}

void revisit_settle(struct revisit *revisit, const bool *chosen)
{
    for (size_t host = 0; host < revisit->tool->fleet.hosts.count; host++)
        revisit->left_out[host] = !chosen[host] || revisit->presences[host] != FOUND_MISSING;
    revisit->settles = true;
    ask_nodes(revisit, NULL);
}

size_t revisit_count(const struct revisit *revisit, size_t counts[OUTCOME_COUNT])
{
    const struct past *past = &revisit->past;
    size_t total = revisit->tool->fleet.hosts.count;
    bool *chosen = xcalloc(past->hosts.count + 1, sizeof *chosen);
    for (size_t host = 0; host < total; host++) {
        counts[revisit->outcomes[host]]++;
        if (revisit->places[host] != PAST_NOWHERE)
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

static bool begin_cancel(const struct revisit *revisit, struct error *error)
{
    const struct tool *tool = revisit->tool;
    if (revisit_is_push(revisit))
        return error_set(error, "job %s pushed a CRL, which cannot be taken back",
                         revisit->job.text);
    tool_count_as_last(tool, &revisit->job);
    if (tool->fleet.hosts.count == revisit->past.hosts.count)
        record_cancelled(revisit->record);
    return true;
}

static int show_or_cancel(struct tool *tool, enum purpose purpose)
{
    struct revisit revisit = {tool, .purpose = purpose};
    struct error error;
    struct report *report = NULL;
    if (revisit_begin(&revisit, &error) &&
        (purpose == PURPOSE_SHOW || begin_cancel(&revisit, &error))) {
        struct report_plan plan = {&revisit.job, .recorded = revisit_has_record(&revisit),
                                   .repeatable =
                                       purpose == PURPOSE_SHOW && !revisit_is_hold(&revisit),
                                   .idempotent = revisit_is_push(&revisit)};
        /* So that `show --follow` of a detached job exits as the job itself would have. */
        struct pacing recorded = {0};
        const char *down = strmap_get(&revisit.past.header.flags, pacing_name(PACING_ALLOW_DOWN));
        if (down)
            pacing_set(&recorded, PACING_ALLOW_DOWN, down, ORIGIN_EARLIER_JOB);
        plan.allowed_down = rollout_allowed_down(&recorded, tool->fleet.hosts.count);
        pacing_free(&recorded);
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
