/* retry: a new job where an earlier one did not succeed. An open host is never run again. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/words.h"
#include "trigger/commands/commands.h"
#include "trigger/commands/revisit.h"
#include "trigger/commands/start.h"
#include "trigger/output/wording.h"
#include "trigger/process/signals.h"
#include "trigger/rollout/schedule.h"
#include "trigger/targets/fold.h"

#define SHOWN_TARGETS_MAX 200

static void repeat_request(const struct revisit *revisit, struct request *request)
{
    const struct request *first =
        revisit_has_record(revisit) ? &revisit->past.header.request : &revisit->request;
    request->action = xstrdup_or_null(first->action);
    request->params = strmap_copy(&first->params);
    request->until_stable = first->until_stable;
    request->diff = first->diff;
    request->enforce |= first->enforce;
    if (!request->reason)
        request->reason = xstrdup_or_null(first->reason);
    /* A new --where narrows the job further, and never widens it. */
    for (size_t i = 0; i < first->where.count; i++)
        strlist_add(&request->where, first->where.items[i]);
}

/* Takes up the first job's pacing flags, but for those given anew or ruled out by not waiting. */
static void repeat_pacing(const struct header *first, struct rollout *rollout)
{
    for (int key = 0; key < PACING_COUNT; key++) {
        const char *text = strmap_get(&first->flags, pacing_name(key));
        if (pacing_given(&rollout->pacing, key))
            continue;
        if (pacing_needs_results(key) && !request_waits(&rollout->request))
            pacing_unset(&rollout->pacing, key);
        else if (text)
            pacing_set(&rollout->pacing, key, text, ORIGIN_EARLIER_JOB);
    }
}

/* Leaves the tool with the hosts to be run again. Returns how many are still open. */
static size_t keep_unsuccessful(struct revisit *revisit, bool *all_described)
{
    struct hosts *hosts = &revisit->tool->fleet.hosts;
    struct hosts again = {0};
    const char **open = NULL;
    size_t open_count = 0;
    *all_described = true;
    for (size_t host = 0; host < hosts->count; host++) {
        enum outcome_kind kind = outcome_kind(revisit->outcomes[host]);
        if (kind == OUTCOME_KIND_OPEN) {
            *ARRAY_PUSH(open, open_count) = hosts->items[host].name;
        } else if (kind != OUTCOME_KIND_GOOD) {
            hosts_add(&again, &hosts->items[host]);
            *all_described = *all_described && revisit->described[host];
        }
    }
    if (open_count) {
        char *names = fold_names(open, open_count);
        console_note("not retrying %s: the job is still running or unknown there", names);
        free(names);
    }
    free(open);
    hosts_free(hosts);
    *hosts = again;
    return open_count;
}

/* Without a record the request comes from the nodes, and no node may choose what others run. */
static bool check_source(const struct revisit *revisit, const struct rollout *rollout,
                         bool all_described, bool *confirmed, struct error *error)
{
    const struct request *request = &rollout->request;
    if (!request->action)
        return error_set(error, "nothing says what job %s asked for", revisit->job.text);
    if (revisit_has_record(revisit))
        return true;
    if (revisit->disputed)
        return error_set(error, "the nodes disagree on what job %s asked for", revisit->job.text);
    if (all_described || rollout->insist)
        return true;
    if (console_can_ask())
        return *confirmed = start_confirm(rollout, error);
    struct buffer words = {0};
    wording_add_request(&words, request);
    error_set(error,
              "some hosts never had the job, which others say was \"%s\"; confirm with --yes",
              words.data);
    buffer_free(&words);
    return false;
}

/* A canary or quorum was asked of the whole job, so the hosts that have met it count towards it. */
static void carry_over(const struct revisit *revisit, struct pacing *pacing, enum pacing_key key,
                       size_t total, size_t met)
{
    const struct pacing_setting *setting = &pacing->settings[key];
    if (setting->origin == ORIGIN_NONE || setting->origin == ORIGIN_COMMAND_LINE)
        return;
    size_t needed = share_at_least(setting->share, total);
    /* An earlier retry recorded all that was still lacking, of a default too. */
    bool met_before =
        setting->origin == ORIGIN_DEFAULT && header_is_from(&revisit->past.header, "retry");
    if (met_before || needed <= met) {
        pacing_unset(pacing, key);
        return;
    }
    char *rest = needed - met >= revisit->tool->fleet.hosts.count ? xstrdup("100%")
                                                                  : xasprintf("%zu", needed - met);
    pacing_set(pacing, key, rest, ORIGIN_EARLIER_JOB);
    free(rest);
}

static void announce(const struct revisit *revisit, const struct rollout *rollout)
{
    const struct tool *tool = revisit->tool;
    const struct request *request = &rollout->request;
    struct buffer words = {0};
    wording_add_request(&words, request);
    if (request->until_stable)
        buffer_printf(&words, " --until-stable %" PRId64, request->until_stable);
    for (size_t i = 0; i < request->where.count; i++) {
        buffer_add_text(&words, " --where ");
        words_quote(&words, request->where.items[i]);
    }
    pacing_describe(&words, &rollout->pacing);
    char *targets = wording_hosts(&tool->fleet.hosts, SHOWN_TARGETS_MAX);
    console_note("retrying job %s on %zu host%s: %s", revisit->job.text, tool->fleet.hosts.count,
                 wording_plural(tool->fleet.hosts.count), targets);
    console_note("as: %s", words.data);
    free(targets);
    buffer_free(&words);
}

static bool may_retry(const struct revisit *revisit, struct error *error)
{
    if (revisit_is_hold(revisit))
        return error_set(error, "job %s is a hold; take a new one", revisit->job.text);
    if (revisit->past.alive)
        return error_set(error, "job %s is still being rolled out", revisit->job.text);
    return true;
}

/* The host that showed the change would now pass as a canary, and let it through to the rest. */
static bool check_reviewed(const struct revisit *revisit, struct error *error)
{
    const struct past *past = &revisit->past;
    bool unreviewed = revisit->has_unreviewed;
    for (size_t i = 0; i < past->hosts.count; i++)
        unreviewed |= past->marks[i].last && past->marks[i].last->result.cause == CAUSE_UNREVIEWED;
    return !unreviewed ||
           error_set(error, "job %s changed what its preview did not list; make a new preview",
                     revisit->job.text);
}

static int retry(struct revisit *revisit, struct rollout *rollout)
{
    struct tool *tool = revisit->tool;
    struct error error;
    if (!revisit_begin(revisit, &error) || !may_retry(revisit, &error))
        return tool_refuse(&error);
    repeat_pacing(&revisit->past.header, rollout);
    if (!start_check_pacing(tool, &rollout->pacing, &error))
        return tool_refuse(&error);
    revisit_gather(revisit, NULL);
    if (signals_first())
        return STATUS_SIGNALLED + signals_first();
    if (!check_reviewed(revisit, &error))
        return tool_refuse(&error);
    size_t counts[OUTCOME_COUNT] = {0};
    size_t total = revisit_count(revisit, counts);
    bool all_described;
    size_t open = keep_unsuccessful(revisit, &all_described);
    if (!tool->fleet.hosts.count) {
        console_note("nothing to retry%s", open ? "" : ": every host succeeded");
        return open ? STATUS_NOT_GOOD : STATUS_NOTHING_SENT;
    }
    size_t succeeded = counts[OUTCOME_OK] + counts[OUTCOME_CHANGED];
    carry_over(revisit, &rollout->pacing, PACING_CANARY, total, succeeded);
    carry_over(revisit, &rollout->pacing, PACING_QUORUM, total - counts[OUTCOME_UNMATCHED],
               succeeded + counts[OUTCOME_RUNNING]);
    repeat_request(revisit, &rollout->request);
    bool confirmed = false;
    if (!check_source(revisit, rollout, all_described, &confirmed, &error))
        return tool_refuse(&error);
    announce(revisit, rollout);
    rollout->recording.preview = revisit->past.header.preview;
    if (rollout->recording.preview.text[0])
        rollout->review = revisit_review(tool, &rollout->recording.preview);
    int status = start_rollout(tool, rollout, confirmed);
    return (status == STATUS_GOOD || status == STATUS_DRIFT) && open ? STATUS_NOT_GOOD : status;
}

int command_retry(struct tool *tool)
{
    struct revisit revisit = {tool, .purpose = PURPOSE_RETRY};
    struct rollout rollout = start_describe(tool);
    int status = retry(&revisit, &rollout);
    rollout_free(&rollout);
    revisit_end(&revisit);
    return status;
}
