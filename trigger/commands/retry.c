/* retry: a new job where an earlier one did not succeed. An open host is never run again. */
#include <stdlib.h>

#include "common/wire.h"
#include "trigger/commands/commands.h"
#include "trigger/commands/revisit.h"
#include "trigger/commands/start.h"
#include "trigger/job/request.h"
#include "trigger/signals.h"
#include "trigger/targets/fold.h"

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
    bool all_described;
    size_t open = keep_unsuccessful(revisit, &all_described);
    if (!tool->hosts.count) {
        console_note("nothing to retry%s", open ? "" : ": every host succeeded");
        return open ? STATUS_NOT_GOOD : STATUS_NOTHING_SENT;
    }
    /* A count that suited the whole job cannot ask for more hosts than are left. */
    if (!start_check_quorum(tool, &error))
        options_set(&tool->options, FLAG_QUORUM, "100%", &error);
    json_t *request = repeat_request(revisit);
    if (!vouch_for(revisit, request, all_described, &error)) {
        json_decref(request);
        return tool_refuse(&error);
    }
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
