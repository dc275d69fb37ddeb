#include "trigger/rollout/rollout.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "trigger/history/history.h"
#include "trigger/output/wording.h"
#include "trigger/process/background.h"
#include "trigger/process/signals.h"
#include "trigger/rollout/fanout.h"
#include "trigger/rollout/hook.h"
#include "trigger/rollout/terms.h"

#define RECORDED_TARGETS_MAX 200
#define HOOK_TIMEOUT_MS (10 * MINUTE_MS)
#define CHECK_FOR_MS MINUTE_MS

struct record *recording_begin(const struct recording *recording, const struct hosts *hosts,
                               const struct request *request, const struct pacing *pacing,
                               bool with_command, struct error *error)
{
    bool has_hooks = pacing_has(pacing, PACING_BEFORE) || pacing_has(pacing, PACING_AFTER);
    bool is_guarded = has_hooks || pacing_has(pacing, PACING_CHECK) ||
                      pacing_has(pacing, PACING_CONFIRM) || recording->preview.text[0];
    const char *directory = recording->directory;
    struct header header = {
        .version = is_guarded ? RECORD_VERSION_GUARDED : RECORD_VERSION,
        .from_hook = hook_is_caller(),
        .directory = has_hooks && !directory ? getcwd(NULL, 0) : xstrdup_or_null(directory),
        .file = recording->file ? path_absolute(recording->file) : NULL,
        .command = xstrdup(recording->command),
        .request = request_copy(request),
        .flags = pacing_flags(pacing),
        .preview = recording->preview,
        .with_command = with_command,
        .targets = wording_hosts(hosts, RECORDED_TARGETS_MAX),
    };
    history_prune(recording->state_dir, recording->keep_for_ms);
    struct record *record =
        record_create(recording->state_dir, &header, hosts, recording->seed, error);
    header_free(&header);
    return record;
}

static size_t window_of(const struct rollout *rollout, bool splayed)
{
    const struct pacing_setting *settings = rollout->pacing.settings;
    struct share parallel;
    /* --before takes hosts out of service, so no default may take many at once. */
    if (settings[PACING_BEFORE].origin && settings[PACING_PARALLEL].origin <= ORIGIN_DEFAULT &&
        settings[PACING_BATCH].origin <= ORIGIN_DEFAULT)
        return 1;
    if (pacing_share(&rollout->pacing, PACING_PARALLEL, &parallel))
        return share_width(parallel, rollout->fleet->hosts.count);
    bool converges = strcmp(rollout->request.action, "run") == 0;
    return converges && !splayed ? ROLLOUT_RUN_WINDOW : FANOUT_WIDE;
}

size_t rollout_window(const struct rollout *rollout)
{
    return window_of(rollout, rollout->request.splay_ms);
}

size_t rollout_allowed_down(const struct pacing *pacing, size_t total)
{
    struct share share;
    return pacing_share(pacing, PACING_ALLOW_DOWN, &share) ? share_at_most(share, total) : 0;
}

/* What is still lacking of a canary or quorum, given the hosts that succeeded before. */
static size_t still_needed(const struct rollout *rollout, size_t needed)
{
    size_t met = rollout->resumption ? rollout->resumption->succeeded : 0;
    return needed > met ? needed - met : 0;
}

static struct gates plan_gates(const struct rollout *rollout)
{
    const struct pacing *pacing = &rollout->pacing;
    return (struct gates){
        .before = pacing_text(pacing, PACING_BEFORE),
        .after = pacing_text(pacing, PACING_AFTER),
        .directory = rollout->recording.directory,
        .descriptors = rollout->descriptors,
        .hook_timeout_ms = pacing_span_ms(pacing, PACING_HOOK_TIMEOUT, HOOK_TIMEOUT_MS),
        .check = rollout->check.action ? &rollout->check : NULL,
        .check_for_ms = pacing_span_ms(pacing, PACING_CHECK_FOR, CHECK_FOR_MS),
    };
}

static void note_outcome(void *context, size_t host, struct answer *answer)
{
    enum outcome *outcomes = context;
    outcomes[host] = answer->result.outcome;
}

static struct fanout plan_fanout(const struct rollout *rollout)
{
    const struct pacing *pacing = &rollout->pacing;
    size_t total = rollout->fleet->hosts.count;
    bool waits = request_waits(&rollout->request);
    size_t window = rollout_window(rollout);
    window = window > rollout->slots_taken ? window - rollout->slots_taken : 1;
    struct fanout fanout =
        fanout_new(rollout->fleet, &rollout->request, window, rollout->timeout_ms);
    struct schedule_rules *rules = &fanout.rules;
    struct share share;
    if (pacing_share(pacing, PACING_BATCH, &share))
        rules->batch = share_width(share, total);
    rules->batch_wait_ms = pacing->settings[PACING_BATCH_WAIT].span_ms;
    if (waits && pacing_share(pacing, PACING_CANARY, &share))
        rules->canary = still_needed(rollout, share_at_least(share, total));
    if (waits && pacing_share(pacing, PACING_MAX_FAIL, &share))
        rules->max_fail = share_at_most(share, total);
    rules->allow_down = rollout_allowed_down(pacing, total);
    rules->confirm = pacing_has(pacing, PACING_CONFIRM);
    fanout.keep_trying_ms = pacing_span_ms(pacing, PACING_KEEP_TRYING, 0);
    fanout.gates = plan_gates(rollout);
    fanout.entries = rollout->entries;

    fanout.adopt_window = !pacing_given(pacing, PACING_PARALLEL);
    fanout.adopt_max_fail = !pacing_given(pacing, PACING_MAX_FAIL);
    /* An earlier job's --parallel may have relied on waiting, so it cannot allow all at once. */
    bool own_window = waits ? !fanout.adopt_window
                            : pacing->settings[PACING_PARALLEL].origin == ORIGIN_COMMAND_LINE;
    fanout.keep_pace = !own_window && !rollout->insist && !rollout->request.splay_ms;
    fanout.plan.kind = EXCHANGE_START;
    fanout.plan.job = &rollout->request.job;
    fanout.plan.ask_pace = total > 1 && (fanout.adopt_window || fanout.adopt_max_fail);
    fanout.plan.wait_back = pacing_has(pacing, PACING_WAIT_BACK);
    /* The gates that follow a job must not be passed while it has yet to happen. */
    fanout.plan.waits_if_reboots = gates_exist(&fanout.gates);
    fanout.plan.nested = rollout->nested && !gates_exist(&fanout.gates);
    return fanout;
}

struct quorum_check {
    const struct fanout *job;
    bool *left_out; /* of the job */
    size_t ready;
    size_t unmatched;
};

static void on_quorum_answer(void *context, size_t host, struct answer *answer)
{
    struct quorum_check *check = context;
    enum outcome outcome = answer->result.outcome;
    check->ready += outcome == OUTCOME_OK;
    if (outcome == OUTCOME_OK || (outcome == OUTCOME_UNREACHABLE && check->job->keep_trying_ms))
        return;
    check->left_out[host] = true;
    check->unmatched += outcome == OUTCOME_UNMATCHED;
    /* The job itself was never sent, so there is no doubt that it did not run. */
    if (outcome != OUTCOME_UNMATCHED && outcome_kind(outcome) != OUTCOME_KIND_NOT_RUN)
        answer->result.outcome = OUTCOME_UNREACHABLE;
    fanout_deliver(check->job, host, answer);
}

/* Asks every host first, and does fanout_run() on those that are ready, if they are enough. */
static bool run_with_quorum(const struct rollout *rollout, const struct fanout *job,
                            struct share quorum)
{
    size_t total = job->fleet->hosts.count;
    struct request question = *job->plan.request;
    question.job = (struct jobid){0};
    question.dry_run = true;
    struct quorum_check check = {job, .left_out = xcalloc(total, sizeof(bool))};
    bool *unasked = xcalloc(total, sizeof *unasked);
    size_t taking_part = 0;
    for (size_t host = 0; host < total; host++) {
        bool under_way = job->entries && job->entries[host] == ENTRY_UNDER_WAY;
        check.left_out[host] = job->left_out && job->left_out[host];
        unasked[host] = check.left_out[host] || under_way;
        taking_part += !check.left_out[host];
        check.ready += under_way;
        check.unmatched += check.left_out[host] && job->earlier_outcomes[host] == OUTCOME_UNMATCHED;
    }
    struct fanout asking = fanout_new(job->fleet, &question, FANOUT_WIDE, job->plan.timeout_ms);
    asking.review = job->review;
    asking.left_out = unasked;
    asking.on_answer = on_quorum_answer;
    asking.context = &check;
    fanout_run(&asking);

    size_t needed = still_needed(rollout, share_at_least(quorum, total - check.unmatched));
    /* A default from the configuration cannot ask for more hosts than there are. */
    needed = needed > taking_part ? taking_part : needed;
    char *lack = xasprintf("no quorum: %zu ready, %zu needed", check.ready, needed);
    struct fanout present = *job;
    present.left_out = check.left_out;
    present.halted_by = check.ready >= needed || signals_first() ? NULL : lack;
    bool stands = fanout_run(&present);
    free(lack);
    free(unasked);
    free(check.left_out);
    return stands;
}

/* Passes on the answers of the hosts where the job had ended before it was resumed. */
static void recall_ended(const struct resumption *resumption, struct fanout *fanout,
                         const enum outcome *outcomes)
{
    struct fanout unrecorded = *fanout;
    unrecorded.record = NULL;
    for (size_t host = 0; host < fanout->fleet->hosts.count; host++)
        if (resumption->ended[host])
            fanout_deliver(resumption->on_record[host] ? &unrecorded : fanout, host,
                           &resumption->answers[host]);
    fanout->left_out = resumption->ended;
    fanout->earlier_outcomes = outcomes;
}

static void leave_terminal(const struct rollout *rollout)
{
    char *name = xasprintf("%s" HISTORY_LOG_SUFFIX, rollout->request.job.text);
    char *path = history_path(rollout->recording.state_dir, name);
    console_note("its output goes to %s", path);
    background_enter(path);
    free(path);
    free(name);
}

static enum rollout_end run_recorded(const struct rollout *rollout, struct fanout *fanout,
                                     const enum outcome *outcomes, struct error *error)
{
    const struct resumption *resumption = rollout->resumption;
    const struct hosts *hosts = resumption ? resumption->recorded_hosts : &rollout->fleet->hosts;
    fanout->record = recording_begin(&rollout->recording, hosts, fanout->plan.request,
                                     &rollout->pacing, false, error);
    if (!fanout->record)
        return ROLLOUT_UNRECORDED;
    if (rollout->report)
        report_started(rollout->report, request_waits(&rollout->request));
    if (rollout->detach)
        leave_terminal(rollout);
    if (resumption)
        recall_ended(resumption, fanout, outcomes);
    struct share quorum;
    bool stands = pacing_share(&rollout->pacing, PACING_QUORUM, &quorum)
                      ? run_with_quorum(rollout, fanout, quorum)
                      : fanout_run(fanout);
    record_close(fanout->record);
    /* The id of a detached job is out already, and a resumed one has run somewhere. */
    if (stands || rollout->detach || resumption)
        return ROLLOUT_FINISHED;
    /* As after any other refusal, "last" goes on meaning the job before. */
    history_remove(rollout->recording.state_dir, rollout->request.job.text);
    return ROLLOUT_WITHDRAWN;
}

struct rollout_results rollout_run(const struct rollout *rollout, struct error *error)
{
    struct rollout_results results = {
        ROLLOUT_FINISHED, xcalloc(rollout->fleet->hosts.count, sizeof *results.outcomes)};
    bool dry_run = rollout->request.dry_run;
    struct fanout fanout =
        dry_run ? fanout_new(rollout->fleet, &rollout->request, FANOUT_WIDE, rollout->timeout_ms)
                : plan_fanout(rollout);
    fanout.report = rollout->report;
    fanout.review = rollout->review;
    fanout.on_answer = note_outcome;
    fanout.context = results.outcomes;
    if (dry_run) {
        fanout_run(&fanout);
        return results;
    }
    /* A retry waits for its hosts, so the wide window of a splay must not be handed on. */
    struct request request = rollout->request;
    request.pace = terms_describe(&rollout->pacing, &request, &rollout->recording.preview,
                                  window_of(rollout, false), rollout->fleet->hosts.count);
    fanout.plan.request = &request;
    results.end = run_recorded(rollout, &fanout, results.outcomes, error);
    strmap_free(&request.pace);
    return results;
}

void rollout_free(struct rollout *rollout)
{
    request_free(&rollout->request);
    request_free(&rollout->check);
    pacing_free(&rollout->pacing);
    review_free(rollout->review);
}
