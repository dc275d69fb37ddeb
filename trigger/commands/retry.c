/*
 * retry: a new job where an earlier one did not succeed. An open host is never run again, and the
 * earlier job is settled wherever it has yet to arrive, so that it cannot be resumed there as well.
 */
#include <stdlib.h>

#include "trigger/commands/commands.h"
#include "trigger/commands/continuation.h"
#include "trigger/commands/start.h"
#include "trigger/process/console.h"
#include "trigger/process/signals.h"
#include "trigger/targets/fold.h"

struct retry {
    struct revisit revisit;
    struct rollout rollout;
    bool *chosen; /* for each host of the tool */
    size_t count;
    size_t open; /* hosts that are left alone, as the job may be running there */
    enum entry_point *entries;
};

/* Of the hosts that are chosen, keeps those to be run again. */
static void keep_unsuccessful(struct retry *retry)
{
    const struct hosts *hosts = &retry->revisit.tool->fleet.hosts;
    const char **open = NULL;
    size_t open_count = 0;
    retry->count = 0;
    for (size_t host = 0; host < hosts->count; host++) {
        enum outcome_kind kind = outcome_kind(retry->revisit.outcomes[host]);
        bool is_open = kind == OUTCOME_KIND_OPEN && !revisit_is_push(&retry->revisit);
        if (retry->chosen[host] && is_open)
            *ARRAY_PUSH(open, open_count) = hosts->items[host].name;
        retry->chosen[host] &= !is_open && kind != OUTCOME_KIND_GOOD;
        retry->count += retry->chosen[host];
    }
    if (open_count) {
        char *names = fold_names(open, open_count);
        console_note("not retrying %s: the job is still running or unknown there", names);
        free(names);
    }
    retry->open += open_count;
    free(open);
}

/* Returns the exit status if there is nothing more to do, and otherwise -1. */
static int choose_hosts(struct retry *retry)
{
    if (signals_first())
        return STATUS_SIGNALLED + signals_first();
    keep_unsuccessful(retry);
    if (retry->count)
        return -1;
    console_note("nothing to retry%s", retry->open ? "" : ": every host succeeded");
    return retry->open ? STATUS_NOT_GOOD : STATUS_NOTHING_SENT;
}

/* A canary or quorum was asked of the whole job, so the hosts that have met it count towards it. */
static void carry_over(struct retry *retry, enum pacing_key key, size_t total, size_t met)
{
    struct pacing *pacing = &retry->rollout.pacing;
    const struct pacing_setting *setting = &pacing->settings[key];
    if (setting->origin == ORIGIN_NONE || setting->origin == ORIGIN_COMMAND_LINE)
        return;
    size_t needed = share_at_least(setting->share, total);
    /* An earlier retry recorded all that was still lacking, of a default too. */
    const struct header *header = &retry->revisit.past.header;
    bool met_before = setting->origin == ORIGIN_DEFAULT && header_is_from(header, "retry") &&
                      !strmap_has(&header->flags, pacing_name(key));
    if (met_before || needed <= met) {
        pacing_unset(pacing, key);
        return;
    }
    char *rest = needed - met >= retry->count ? xstrdup("100%") : xasprintf("%zu", needed - met);
    pacing_set(pacing, key, rest, ORIGIN_EARLIER_JOB);
    free(rest);
}

/* The hosts on which the first job still runs, unless a window is typed or none is kept. */
static size_t count_in_window(const struct retry *retry)
{
    const struct revisit *revisit = &retry->revisit;
    const struct request *request = &retry->rollout.request;
    size_t running = 0;
    if (option_given(&revisit->tool->options, FLAG_PARALLEL) || !request_waits(request) ||
        request->dry_run)
        return 0;
    for (size_t host = 0; host < revisit->tool->fleet.hosts.count; host++)
        running += revisit->outcomes[host] == OUTCOME_RUNNING;
    return running;
}

static bool window_is_full(const struct retry *retry)
{
    struct maybe_number window = retry->revisit.terms.values[TERM_PARALLEL];
    return window.known && count_in_window(retry) >= (size_t)window.value;
}

static void await_window(struct retry *retry)
{
    struct revisit *revisit = &retry->revisit;
    if (!window_is_full(retry) || count_in_window(retry) == revisit->tool->fleet.hosts.count)
        return;
    console_note("waiting for job %s, which still fills its window", revisit->job.text);
    revisit_await_running(revisit);
}

static bool plan_retry(struct retry *retry, struct error *error)
{
    size_t counts[OUTCOME_COUNT] = {0};
    size_t total = revisit_count(&retry->revisit, counts);
    size_t succeeded = counts[OUTCOME_OK] + counts[OUTCOME_CHANGED];
    if (!continuation_inherit(&retry->revisit, &retry->rollout, total, retry->chosen, error))
        return false;
    if (window_is_full(retry))
        return error_set(error,
                         "job %s still fills its window; finish it with \"rouse resume\", or "
                         "type --parallel",
                         retry->revisit.job.text);
    retry->rollout.slots_taken = count_in_window(retry);
    carry_over(retry, PACING_CANARY, total, succeeded);
    carry_over(retry, PACING_QUORUM, total - counts[OUTCOME_UNMATCHED],
               succeeded + counts[OUTCOME_RUNNING]);
    return continuation_confirm(&retry->revisit, &retry->rollout, retry->chosen, error);
}

/* After this, what the revisit has for each host no longer fits the tool's hosts. */
static void narrow_to_chosen(const struct retry *retry)
{
    struct hosts *hosts = &retry->revisit.tool->fleet.hosts;
    struct hosts chosen = continuation_hosts(&retry->revisit, retry->chosen);
    hosts_free(hosts);
    *hosts = chosen;
}

static int run_chosen(struct retry *retry)
{
    const struct revisit *revisit = &retry->revisit;
    retry->entries = xcalloc(retry->count, sizeof *retry->entries);
    for (size_t host = 0, at = 0; host < revisit->tool->fleet.hosts.count; host++)
        if (retry->chosen[host])
            retry->entries[at++] =
                revisit->presences[host] == FOUND_NOTHING ? ENTRY_UNSETTLED : ENTRY_NEW;
    retry->rollout.entries = retry->entries;
    narrow_to_chosen(retry);
    int status = continuation_run(revisit, &retry->rollout);
    bool good = status == STATUS_GOOD || status == STATUS_DRIFT;
    return good && retry->open ? STATUS_NOT_GOOD : status;
}

/* The file is read afresh, so it may hold an even newer list by now. */
static int push_again(struct retry *retry)
{
    struct tool *tool = retry->revisit.tool;
    const struct header *first = &retry->revisit.past.header;
    struct error error;
    const struct command *push = command_find(command_table, "push-crl", &error);
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        if (option_given(&tool->options, flag) && !push->flags[flag]) {
            error_set(&error, "--%s does not apply to \"push-crl\"", flag_table[flag].name);
            return tool_refuse(&error);
        }
    }
    if (!first->file) {
        error_set(&error, "the record of job %s names no file", retry->revisit.job.text);
        return tool_refuse(&error);
    }
    narrow_to_chosen(retry);
    struct request request = tool_request(tool, OP_CRL);
    if (!request.reason)
        request.reason = xstrdup_or_null(first->request.reason);
    for (size_t i = 0; i < first->request.where.count; i++)
        strlist_add(&request.where, first->request.where.items[i]);
    console_note("pushing %s again to %zu of the hosts of job %s", first->file, retry->count,
                 retry->revisit.job.text);
    return push_crl(tool, &request, first->file);
}

static int perform_retry(struct retry *retry)
{
    struct revisit *revisit = &retry->revisit;
    struct error error;
    if (!continuation_begin(revisit, &error))
        return tool_refuse(&error);
    await_window(retry);
    size_t total = revisit->tool->fleet.hosts.count;
    retry->chosen = xcalloc(total, sizeof *retry->chosen);
    for (size_t host = 0; host < total; host++)
        retry->chosen[host] = true;
    int status = choose_hosts(retry);
    if (status >= 0)
        return status;
    if (revisit_is_push(revisit))
        return push_again(retry);
    if (!plan_retry(retry, &error))
        return tool_refuse(&error);
    /* Only now, so that a retry which is refused leaves the job fit to be resumed. */
    if (!retry->rollout.request.dry_run)
        revisit_settle(revisit, retry->chosen);
    status = choose_hosts(retry);
    return status >= 0 ? status : run_chosen(retry);
}

int command_retry(struct tool *tool)
{
    struct retry retry = {{tool, .purpose = PURPOSE_RETRY}, .rollout = start_describe(tool)};
    int status = perform_retry(&retry);
    rollout_free(&retry.rollout);
    revisit_end(&retry.revisit);
    free(retry.entries);
    free(retry.chosen);
    return status;
}
