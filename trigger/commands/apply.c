/* apply: converges the hosts on which a preview found something, and holds them to its list. */
#include <stdlib.h>
#include <string.h>

#include "trigger/commands/commands.h"
#include "trigger/commands/revisit.h"
#include "trigger/commands/start.h"
#include "trigger/output/wording.h"
#include "trigger/process/signals.h"

#define SHOWN_TARGETS_MAX 200

static bool check_preview(const struct revisit *preview, const struct request *request,
                          struct error *error)
{
    const char *job = preview->job.text;
    const char *noop = strmap_get(&request->params, "noop");
    if (!request->action && !revisit_has_record(preview))
        return error_set(error, "no node gave you job %s; \"rouse show\" says why", job);
    /* Without a record the request comes from the nodes, and no node may choose what others run. */
    if (!revisit_has_record(preview) && preview->disputed)
        return error_set(error, "the nodes disagree on what job %s asked for", job);
    if (!request->action || !noop || strcmp(noop, "true") != 0)
        return error_set(error, "job %s is not a preview; make one with \"rouse run --noop\"", job);
    return !preview->past.alive || error_set(error, "job %s is still being rolled out", job);
}

static void enforce_request(const struct request *previewed, const struct strlist *where,
                            struct request *request)
{
    request->action = xstrdup(previewed->action);
    for (size_t i = 0; i < previewed->params.count; i++) {
        const struct strpair *param = &previewed->params.items[i];
        if (strcmp(param->name, "noop") != 0)
            strmap_add(&request->params, param->name, param->value);
    }
    if (!request->reason)
        request->reason = xstrdup_or_null(previewed->reason);
    for (size_t i = 0; i < where->count; i++)
        if (!strlist_has(&request->where, where->items[i]))
            strlist_add(&request->where, where->items[i]);
}

/* A pipeline still gets its report and its summary. */
static int report_nothing(struct tool *tool, const struct jobid *preview)
{
    struct error error;
    struct report_style style = tool_style(tool);
    struct report *report = report_new(&tool->fleet, &style, &(struct report_plan){0}, &error);
    if (!report)
        return tool_refuse(&error);
    console_note("nothing to apply: job %s found nothing to change", preview->text);
    return report_finish(report);
}

static void announce(const struct rollout *rollout)
{
    const struct hosts *hosts = &rollout->fleet->hosts;
    struct buffer words = {0};
    char *targets = wording_hosts(hosts, SHOWN_TARGETS_MAX);
    wording_add_request(&words, &rollout->request);
    wording_add_conditions(&words, &rollout->request.where);
    console_note("applying job %s to %zu host%s: %s", rollout->recording.preview.text, hosts->count,
                 wording_plural(hosts->count), targets);
    console_note("as: %s", words.data);
    buffer_free(&words);
    free(targets);
}

static int apply(struct revisit *preview, struct rollout *rollout)
{
    struct tool *tool = preview->tool;
    struct error error;
    if (!start_check_pacing(tool, &rollout->pacing, &error) || !revisit_begin(preview, &error))
        return tool_refuse(&error);
    bool recorded = revisit_has_record(preview);
    const struct request *previewed = recorded ? &preview->past.header.request : &preview->request;
    if (recorded && !check_preview(preview, previewed, &error))
        return tool_refuse(&error);
    rollout->recording.preview = preview->job;
    rollout->review = revisit_gather_review(preview);
    if (signals_first())
        return STATUS_SIGNALLED + signals_first();
    if (!recorded && !check_preview(preview, previewed, &error))
        return tool_refuse(&error);
    review_narrow(rollout->review, &tool->fleet.hosts);
    if (!tool->fleet.hosts.count)
        return report_nothing(tool, &preview->job);
    enforce_request(previewed, recorded ? &previewed->where : &preview->terms.where,
                    &rollout->request);
    announce(rollout);
    return start_rollout(tool, rollout, false);
}

int command_apply(struct tool *tool)
{
    struct revisit preview = {tool, .purpose = PURPOSE_REVIEW};
    struct rollout rollout = start_describe(tool);
    int status = apply(&preview, &rollout);
    rollout_free(&rollout);
    revisit_end(&preview);
    return status;
}
