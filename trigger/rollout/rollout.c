#include "trigger/rollout/rollout.h"

#include <stdlib.h>
#include <string.h>

#include "trigger/history/history.h"
#include "trigger/output/wording.h"
#include "trigger/process/signals.h"
#include "trigger/rollout/fanout.h"

#define RECORDED_TARGETS_MAX 200

struct record *recording_begin(const struct recording *recording, const struct hosts *hosts,
                               const struct request *request, const struct pacing *pacing,
                               bool with_command, struct error *error)
{
    struct header header = {
        .command = xstrdup(recording->command),
        .request = request_copy(request),
        .flags = pacing_flags(pacing),
        .preview = recording->preview,
        .with_command = with_command,
        .targets = wording_hosts(hosts, RECORDED_TARGETS_MAX),
    };
    history_prune(recording->state_dir, recording->keep_for_ms);
    struct record *record = record_create(recording->state_dir, &header, hosts, error);
    header_free(&header);
    return record;
}

size_t rollout_window(const struct rollout *rollout)
{
    struct share parallel;
    if (pacing_share(&rollout->pacing, PACING_PARALLEL, &parallel))
        return share_width(parallel, rollout->fleet->hosts.count);
    bool converges = strcmp(rollout->request.action, "run") == 0;
    return converges && !rollout->request.splay_ms ? ROLLOUT_RUN_WINDOW : FANOUT_WIDE;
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
    struct fanout fanout =
        fanout_new(rollout->fleet, &rollout->request, rollout_window(rollout), rollout->timeout_ms);
    struct schedule_rules *rules = &fanout.rules;
    struct share share;
    if (pacing_share(pacing, PACING_BATCH, &share))
        rules->batch = share_width(share, total);
    rules->batch_wait_ms = pacing->settings[PACING_BATCH_WAIT].span_ms;
    if (waits && pacing_share(pacing, PACING_CANARY, &share))
        rules->canary = share_at_least(share, total);
    if (waits && pacing_share(pacing, PACING_MAX_FAIL, &share))
        rules->max_fail = share_at_most(share, total);

    fanout.adopt_window = !pacing_given(pacing, PACING_PARALLEL);
    fanout.adopt_max_fail = !pacing_given(pacing, PACING_MAX_FAIL);
    /* An earlier job's --parallel may have relied on waiting, so it cannot allow all at once. */
    bool own_window = waits ? !fanout.adopt_window
                            : pacing->settings[PACING_PARALLEL].origin == ORIGIN_COMMAND_LINE;
    fanout.keep_pace = !own_window && !rollout->insist && !rollout->request.splay_ms;
    fanout.plan.kind = EXCHANGE_START;
    fanout.plan.job = &rollout->request.job;
    fanout.plan.ask_pace = total > 1 && (fanout.adopt_window || fanout.adopt_max_fail);
    fanout.plan.wait_back = pacing_given(pacing, PACING_WAIT_BACK);
    fanout.plan.nested = rollout->nested;
    return fanout;
}

struct quorum_check {
    const struct fanout *job;
    bool *absent;
    size_t ready;
    size_t unmatched;
};

static void on_quorum_answer(void *context, size_t host, struct answer *answer)
{
    struct quorum_check *check = context;
    enum outcome outcome = answer->result.outcome;
    if (outcome == OUTCOME_OK) {
        check->ready++;
        return;
    }
    check->absent[host] = true;
    check->unmatched += outcome == OUTCOME_UNMATCHED;
    /* The job itself was never sent, so there is no doubt that it did not run. */
    if (outcome != OUTCOME_UNMATCHED && outcome_kind(outcome) != OUTCOME_KIND_NOT_RUN)
        answer->result.outcome = OUTCOME_UNREACHABLE;
    fanout_deliver(check->job, host, answer);
}

/* Asks every host first, and if enough are ready, does fanout_run() on those. */
static bool run_with_quorum(const struct fanout *job, struct share quorum)
{
    size_t total = job->fleet->hosts.count;
    struct request question = *job->plan.request;
    question.job = (struct jobid){0};
    question.dry_run = true;
    struct quorum_check check = {job, .absent = xcalloc(total, sizeof(bool))};
    struct fanout asking = fanout_new(job->fleet, &question, FANOUT_WIDE, job->plan.timeout_ms);
    asking.review = job->review;
    asking.on_answer = on_quorum_answer;
    asking.context = &check;
    fanout_run(&asking);

    size_t needed = share_at_least(quorum, total - check.unmatched);
    /* A default from the configuration cannot ask for more hosts than there are. */
    needed = needed > total ? total : needed;
    bool stands = true;
    if (check.ready >= needed || signals_first()) {
        struct fanout present = *job;
        present.left_out = check.absent;
        stands = fanout_run(&present);
    } else {
        for (size_t host = 0; host < total; host++) {
            struct answer skipped = {.result = result_saying(OUTCOME_SKIPPED,
                                                             "no quorum: %zu ready, %zu needed",
                                                             check.ready, needed)};
            if (!check.absent[host])
                fanout_deliver(job, host, &skipped);
            answer_free(&skipped);
        }
    }
    free(check.absent);
    return stands;
}

static enum rollout_end run_recorded(const struct rollout *rollout, struct fanout *fanout,
                                     struct error *error)
{
    fanout->record = recording_begin(&rollout->recording, &rollout->fleet->hosts, &rollout->request,
                                     &rollout->pacing, false, error);
    if (!fanout->record)
        return ROLLOUT_UNRECORDED;
    struct share quorum;
    bool stands = pacing_share(&rollout->pacing, PACING_QUORUM, &quorum)
                      ? run_with_quorum(fanout, quorum)
                      : fanout_run(fanout);
    record_close(fanout->record);
    if (stands)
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
    if (dry_run)
        fanout_run(&fanout);
    else
        results.end = run_recorded(rollout, &fanout, error);
    return results;
}

void rollout_free(struct rollout *rollout)
{
    request_free(&rollout->request);
    pacing_free(&rollout->pacing);
    review_free(rollout->review);
}
