/* retry: a new job where an earlier one did not succeed. An open host is never run again. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/words.h"
#include "common/protocol/wire.h"
#include "trigger/commands/commands.h"
#include "trigger/commands/revisit.h"
#include "trigger/commands/start.h"
#include "trigger/job/pace.h"
#include "trigger/job/request.h"
#include "trigger/report/wording.h"
#include "trigger/signals.h"
#include "trigger/targets/fold.h"

#define SHOWN_TARGETS_MAX 200

static json_t *repeat_request(const struct revisit *revisit)
{
    static const char *const members[] = {"action", "params", "until_stable", "reason", "where"};
    const json_t *first =
        revisit->past.header ? json_object_get(revisit->past.header, "request") : revisit->request;
    json_t *request = request_new("start", &revisit->tool->options);
    /* A new --where narrows the job further, and never widens it. */
    json_array_extend(json_object_get(request, "where"), json_object_get(first, "where"));
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if (!json_object_get(request, members[i]))
            json_object_set(request, members[i], json_object_get(first, members[i]));
    return request;
}

/* Leaves the tool with the hosts to be run again. Returns how many are still open. */
static size_t keep_unsuccessful(struct revisit *revisit, bool *all_described)
{
    struct hosts *hosts = &revisit->tool->hosts;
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

/* Without a record, the request is the word of nodes, and one must not pick what others run. */
static bool vouch_for(const struct revisit *revisit, const json_t *request, bool all_described,
                      struct error *error)
{
    struct tool *tool = revisit->tool;
    if (!wire_text(request, "action"))
        return error_set(error, "nothing says what job %s asked for", revisit->job.text);
    if (revisit->past.header)
        return true;
    if (revisit->disputed)
        return error_set(error, "the nodes disagree on what job %s asked for", revisit->job.text);
    if (all_described || option_given(&tool->options, FLAG_YES))
        return true;
    if (console_can_ask())
        return tool->confirmed = start_confirm(tool, request, error);
    struct buffer words = {0};
    request_describe(&words, request);
    error_set(error,
              "some hosts never had the job, which others say was \"%s\"; confirm with --yes",
              words.data);
    buffer_free(&words);
    return false;
}

/* A canary or quorum was asked of the whole job, so the hosts that have met it count towards it. */
static void carry_over(const struct revisit *revisit, enum flag flag, size_t total, size_t met)
{
    struct tool *tool = revisit->tool;
    struct options *options = &tool->options;
    /* An earlier retry recorded all that was still lacking, of a default too. */
    const char *command = wire_text(revisit->past.header, "command");
    if (command && strcmp(command, "retry") == 0)
        options->defaults[flag] = NULL;
    struct share share;
    if (option_typed(options, flag) || !option_share(options, flag, &share))
        return;
    size_t needed = pace_at_least(share, total);
    char *rest = needed <= met                       ? NULL
                 : needed - met >= tool->hosts.count ? xstrdup("100%")
                                                     : xasprintf("%zu", needed - met);
    options_recall(options, flag, rest);
    free(rest);
}

static void announce(const struct revisit *revisit, const json_t *request)
{
    const struct tool *tool = revisit->tool;
    const json_t *where = json_object_get(request, "where");
    struct buffer words = {0};
    request_describe(&words, request);
    if (wire_number(request, "until_stable", 0))
        buffer_printf(&words, " --until-stable %" PRId64, wire_number(request, "until_stable", 0));
    for (size_t i = 0; i < json_array_size(where); i++) {
        const char *condition = json_string_value(json_array_get(where, i));
        buffer_add_text(&words, " --where ");
        words_quote(&words, condition ? condition : "");
    }
    start_describe_flags(&words, &tool->options);
    char *targets = start_fold_targets(tool, SHOWN_TARGETS_MAX);
    console_note("retrying job %s on %zu host%s: %s", revisit->job.text, tool->hosts.count,
                 wording_plural(tool->hosts.count), targets);
    console_note("as: %s", words.data);
    free(targets);
    buffer_free(&words);
}

static bool may_retry(struct revisit *revisit, struct error *error)
{
    if (revisit_is_hold(revisit))
        return error_set(error, "job %s is a hold; take a new one", revisit->job.text);
    if (revisit->past.alive)
        return error_set(error, "job %s is still being rolled out", revisit->job.text);
    start_recall_flags(&revisit->tool->options, revisit->past.header);
    return start_check_flags(&revisit->tool->options, error);
}

static int retry(struct revisit *revisit)
{
    struct tool *tool = revisit->tool;
    struct error error;
    if (!revisit_begin(revisit, &error) || !may_retry(revisit, &error))
        return tool_refuse(&error);
    revisit_gather(revisit, NULL);
    if (signals_first())
        return STATUS_SIGNALLED + signals_first();
    size_t counts[OUTCOME_COUNT] = {0};
    size_t total = revisit_count(revisit, counts);
    bool all_described;
    size_t open = keep_unsuccessful(revisit, &all_described);
    if (!tool->hosts.count) {
        console_note("nothing to retry%s", open ? "" : ": every host succeeded");
        return open ? STATUS_NOT_GOOD : STATUS_NOTHING_SENT;
    }
    size_t succeeded = counts[OUTCOME_OK] + counts[OUTCOME_CHANGED];
    carry_over(revisit, FLAG_CANARY, total, succeeded);
    carry_over(revisit, FLAG_QUORUM, total - counts[OUTCOME_UNMATCHED],
               succeeded + counts[OUTCOME_RUNNING]);
    json_t *request = repeat_request(revisit);
    if (!vouch_for(revisit, request, all_described, &error)) {
        json_decref(request);
        return tool_refuse(&error);
    }
    announce(revisit, request);
    int status = start_job(tool, request);
    return status == STATUS_GOOD && open ? STATUS_NOT_GOOD : status;
}

int command_retry(struct tool *tool)
{
    struct revisit revisit = {tool, .purpose = PURPOSE_RETRY};
    int status = retry(&revisit);
    revisit_end(&revisit);
    return status;
}
