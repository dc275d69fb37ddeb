/*
 * pause and resume. A resume is the same job again, under its id: it follows the hosts that are
 * under way, starts those that never had it, and counts the rest as they ended. Since a node runs
 * an id at most once, any number of admins may resume at once.
 */
#include <stdlib.h>

#include "trigger/commands/commands.h"
#include "trigger/commands/continuation.h"
#include "trigger/commands/start.h"
#include "trigger/history/history.h"
#include "trigger/output/wording.h"
#include "trigger/process/signals.h"

static bool ask_to_pause(const struct tool *tool, struct jobid *job, struct error *error)
{
    const char *state_dir = tool->config.state_dir;
    if (!revisit_find_job(tool, false, job, error))
        return false;
    if (tool->options.words.count > 1)
        return error_set(error, "\"pause\" takes no targets: it pauses the whole roll-out");
    if (!history_alive(state_dir, job->text))
        return error_set(error,
                         "job %s is not being rolled out from here; \"rouse cancel\" stops "
                         "it on the nodes",
                         job->text);
    struct header header = history_header(state_dir, job->text);
    bool starts = header.request.op == OP_START;
    bool listens = header.request.pace.count > 0;
    header_free(&header);
    if (!starts)
        return error_set(error, "job %s is not a roll-out", job->text);
    if (!listens)
        return error_set(error, "an older rouse is rolling out job %s; interrupt it", job->text);
    return history_ask_to_pause(state_dir, job->text, error);
}

int command_pause(struct tool *tool)
{
    struct jobid job;
    struct error error;
    if (!ask_to_pause(tool, &job, &error))
        return tool_refuse(&error);
    tool_count_as_last(tool, &job);
    console_note("job %s starts no more hosts; those under way will finish", job.text);
    console_note("to go on: %s resume %s", tool->invocation, job.text);
    return STATUS_GOOD;
}

struct resume {
    struct revisit revisit;
    struct rollout rollout;
    /* One for each host of the tool: */
    enum entry_point *entries;
    bool *ended;
    bool *chosen; /* the opposite of `ended` */
    bool *on_record;

    size_t chosen_count;
    size_t failures;
    struct hosts recorded_hosts;
    size_t *seed_places;
    struct record_seed seed;
    struct resumption resumption;
};

static void end_host(struct resume *resume, size_t host, enum outcome outcome, const char *message)
{
    result_set(&resume->revisit.answers[host].result, outcome, "%s", message);
    resume->ended[host] = true;
}

/* A host that is away may be one that the roll-out has just rebooted, and is waiting for. */
static void doubt_the_unreachable(struct resume *resume)
{
    const struct revisit *revisit = &resume->revisit;
    size_t total = revisit->tool->fleet.hosts.count;
    size_t excused = rollout_allowed_down(&resume->rollout.pacing, total);
    if (!revisit->terms.values[TERM_WAIT_BACK].known)
        return;
    for (size_t host = 0, down = 0; host < total; host++)
        if (revisit->places[host] == PAST_NOWHERE &&
            revisit->outcomes[host] == OUTCOME_UNREACHABLE && ++down > excused)
            end_host(resume, host, OUTCOME_UNKNOWN, "it is away, and the job may have rebooted it");
}

static void sort_hosts(struct resume *resume)
{
    const struct revisit *revisit = &resume->revisit;
    size_t total = revisit->tool->fleet.hosts.count;
    resume->entries = xcalloc(total, sizeof *resume->entries);
    resume->ended = xcalloc(total, sizeof(bool));
    resume->chosen = xcalloc(total, sizeof(bool));
    resume->on_record = xcalloc(total, sizeof(bool));
    doubt_the_unreachable(resume);
    for (size_t host = 0; host < total; host++) {
        enum presence presence = revisit->presences[host];
        enum outcome outcome = revisit->outcomes[host];
        bool never_ran = outcome_kind(outcome) == OUTCOME_KIND_NOT_RUN;
        if (presence == FOUND_BEFORE_GATES || (presence == FOUND_JOB && outcome == OUTCOME_RUNNING))
            resume->entries[host] = ENTRY_UNDER_WAY;
        else if (presence == FOUND_SETTLED && outcome == OUTCOME_SKIPPED)
            end_host(resume, host, outcome, "the job was settled here, so only a retry can run it");
        else if (!never_ran || (presence != FOUND_NOTHING && presence != FOUND_MISSING))
            resume->ended[host] = true;
        enum outcome_kind kind = outcome_kind(revisit->answers[host].result.outcome);
        resume->on_record[host] = presence == FOUND_ON_RECORD;
        resume->chosen[host] = !resume->ended[host];
        resume->chosen_count += resume->chosen[host];
        resume->failures +=
            resume->ended[host] && (kind == OUTCOME_KIND_FAILED || kind == OUTCOME_KIND_OPEN);
    }
}

/* The machine on a broker that may have the job, although a clone of it may have said no; or 0. */
static uint64_t instance_in_doubt(const struct past *past, size_t place)
{
    if (place == PAST_NOWHERE)
        return 0;
    const struct past_host *marks = &past->marks[place];
    bool is_open = !marks->last || outcome_kind(marks->last->result.outcome) == OUTCOME_KIND_OPEN;
    return is_open ? marks->instance : 0;
}

/* Whether the old record must not speak for a host that is about to be started or followed. */
static bool is_outdated(const struct resume *resume, size_t host)
{
    size_t place = resume->revisit.places[host];
    if (place == PAST_NOWHERE || !resume->chosen[host])
        return false;
    const struct past_host *marks = &resume->revisit.past.marks[place];
    if (resume->entries[host] == ENTRY_NEW)
        return !instance_in_doubt(&resume->revisit.past, place);
    return marks->last && !marks->accepted && !instance_in_doubt(&resume->revisit.past, place);
}

/* The new record has the tool's hosts first, and then those of the old one that were left out. */
static void seed_record(struct resume *resume)
{
    const struct revisit *revisit = &resume->revisit;
    const struct hosts *hosts = &revisit->tool->fleet.hosts;
    const struct hosts *old = &revisit->past.hosts;
    bool *taken = xcalloc(old->count + 1, sizeof *taken);
    resume->seed_places = xcalloc(hosts->count + old->count, sizeof *resume->seed_places);
    for (size_t host = 0; host < hosts->count; host++) {
        size_t place = revisit->places[host];
        hosts->items[host].instance = instance_in_doubt(&revisit->past, place);
        if (place != PAST_NOWHERE)
            taken[place] = true;
        resume->seed_places[host] = is_outdated(resume, host) ? PAST_NOWHERE : place;
        hosts_add(&resume->recorded_hosts, &hosts->items[host]);
    }
    for (size_t place = 0; place < old->count; place++) {
        if (taken[place])
            continue;
        resume->seed_places[resume->recorded_hosts.count] = place;
        hosts_add(&resume->recorded_hosts, &old->items[place]);
    }
    free(taken);
}

/* A job that was put off or spread out keeps to that, and so again does not wait. */
static bool repeat_schedule(struct resume *resume, struct error *error)
{
    const struct revisit *revisit = &resume->revisit;
    const struct request *recorded = &revisit->past.header.request;
    struct request *request = &resume->rollout.request;
    int64_t age_ms = clock_wall_ms() - jobid_created_ms(&revisit->job);
    if (age_ms > REQUEST_SPAN_MAX_MS)
        return error_set(error, "job %s is more than %s old, so no node would start it; retry it",
                         revisit->job.text, units_span(REQUEST_SPAN_MAX_MS).text);
    /* Not waiting gives up the window, so no node's word counts against the record. */
    struct timing timing = {recorded->delay_ms, recorded->splay_ms};
    if (recorded->pace.count)
        timing = terms_timing_in(&recorded->pace);
    if (!revisit_has_record(revisit) && !terms_agree_on_timing(&revisit->terms, age_ms, &timing))
        return error_set(error,
                         "the nodes disagree on whether job %s had --in or --splay; retry it",
                         revisit->job.text);
    request->delay_ms = timing.delay_ms > age_ms && timing.delay_ms ? timing.delay_ms - age_ms : 0;
    request->splay_ms = timing.splay_ms;
    if (!request->delay_ms && !request->splay_ms)
        return true;
    request->wait = MAYBE_FALSE;
    for (int key = 0; key < PACING_COUNT; key++)
        if (pacing_needs_results(key) && pacing_given(&resume->rollout.pacing, key))
            return error_set(error, "--%s needs the results, and job %s does not wait for them",
                             pacing_name(key), revisit->job.text);
    return true;
}

static bool check_resumable(const struct resume *resume, struct error *error)
{
    const struct revisit *revisit = &resume->revisit;
    size_t unsuccessful = 0;
    for (size_t host = 0; host < revisit->tool->fleet.hosts.count; host++)
        unsuccessful += outcome_kind(revisit->outcomes[host]) != OUTCOME_KIND_GOOD;
    if (revisit_is_push(revisit))
        return error_set(error, "job %s pushed a CRL; retry it", revisit->job.text);
    return resume->chosen_count ||
           error_set(error, "nothing to resume: %s",
                     unsuccessful ? "the job can start on no more hosts; see \"rouse show\" and "
                                    "\"rouse retry\""
                                  : "every host succeeded");
}

static int perform_resume(struct resume *resume)
{
    struct revisit *revisit = &resume->revisit;
    struct rollout *rollout = &resume->rollout;
    struct tool *tool = revisit->tool;
    struct error error;
    if (!continuation_begin(revisit, &error))
        return tool_refuse(&error);
    if (signals_first())
        return STATUS_SIGNALLED + signals_first();
    sort_hosts(resume);
    seed_record(resume);
    size_t counts[OUTCOME_COUNT] = {0};
    size_t total = revisit_count(revisit, counts);
    resume->seed = (struct record_seed){&revisit->past, resume->seed_places};
    resume->resumption =
        (struct resumption){counts[OUTCOME_OK] + counts[OUTCOME_CHANGED], resume->ended,
                            revisit->answers, resume->on_record, &resume->recorded_hosts};
    rollout->resumption = &resume->resumption;
    rollout->entries = resume->entries;
    rollout->request.job = revisit->job;
    if (revisit_has_record(revisit)) {
        rollout->recording.seed = &resume->seed;
        rollout->recording.command = revisit->past.header.command ? revisit->past.header.command
                                                                  : rollout->recording.command;
    }
    if (!check_resumable(resume, &error) || !repeat_schedule(resume, &error) ||
        !continuation_inherit(revisit, rollout, total, resume->chosen, &error) ||
        !continuation_confirm(revisit, rollout, resume->chosen, &error))
        return tool_refuse(&error);
    if (history_alive(tool->config.state_dir, revisit->job.text)) {
        error_set(&error, "job %s has just been resumed from here", revisit->job.text);
        return tool_refuse(&error);
    }
    if (resume->failures && pacing_has(&rollout->pacing, PACING_MAX_FAIL))
        console_note("%zu host%s did not succeed before, which counts towards --max-fail unless -x "
                     "leaves them out",
                     resume->failures, wording_plural(resume->failures));
    tool_count_as_last(tool, &revisit->job);
    return continuation_run(revisit, rollout);
}

int command_resume(struct tool *tool)
{
    struct resume resume = {{tool, .purpose = PURPOSE_RESUME}, .rollout = start_describe(tool)};
    int status = perform_resume(&resume);
    rollout_free(&resume.rollout);
    revisit_end(&resume.revisit);
    hosts_free(&resume.recorded_hosts);
    free(resume.seed_places);
    free(resume.on_record);
    free(resume.chosen);
    free(resume.ended);
    free(resume.entries);
    return status;
}
