#include "trigger/commands/start.h"

#include <stdlib.h>
#include <string.h>

#include "common/protocol/wire.h"
#include "trigger/output/wording.h"

/* On more hosts than this, `do` asks first. */
#define UNASKED_MAX 10
#define SHOWN_TARGETS_MAX 2000
/* Room for the members that are added to a request as it is sent and resent. */
#define LATER_MEMBERS_MAX 256

bool start_check_request(const struct request *request, struct error *error)
{
    if (request->where.count > REQUEST_CONDITIONS_MAX)
        return error_set(error, "--where: more than %d conditions", REQUEST_CONDITIONS_MAX);
    struct buffer line = {0};
    request_format(&line, request);
    bool fits = line.length + LATER_MEMBERS_MAX <= WIRE_REQUEST_MAX;
    buffer_free(&line);
    return fits || error_set(error, "the request is longer than %zu KiB", WIRE_REQUEST_MAX >> 10);
}

/* The name of a flag that was given and means not to wait for the results, or NULL. */
static const char *flag_against_waiting(const struct options *options)
{
    static const enum flag flags[] = {FLAG_NO_WAIT, FLAG_IN, FLAG_SPLAY};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (option_given(options, flags[i]))
            return flag_table[flags[i]].name;
    return NULL;
}

bool start_check_pacing(const struct tool *tool, const struct pacing *pacing, struct error *error)
{
    const char *no_wait = flag_against_waiting(&tool->options);
    for (int key = 0; no_wait && key < PACING_COUNT; key++)
        if (pacing_needs_results(key) && pacing_given(pacing, key))
            return error_set(error, "--%s needs the results, and --%s does not wait for them",
                             pacing_name(key), no_wait);
    const struct pacing_setting *settings = pacing->settings;
    if (settings[PACING_BATCH_WAIT].origin == ORIGIN_COMMAND_LINE &&
        !settings[PACING_BATCH].origin && !settings[PACING_CANARY].origin)
        return error_set(error, "--batch-wait needs --batch or --canary");
    return true;
}

bool start_check_quorum(const struct tool *tool, const struct pacing *pacing, struct error *error)
{
    size_t total = tool->fleet.hosts.count;
    return !pacing_given(pacing, PACING_QUORUM) ||
           share_at_least(pacing->settings[PACING_QUORUM].share, total) <= total ||
           error_set(error, "--quorum asks for more hosts than the %zu selected", total);
}

bool start_inherited_hold(struct jobid *hold, struct error *error)
{
    const char *text = getenv("ROUSE_HOLD");
    return !text || !*text || jobid_parse(text, hold) ||
           error_set(error, "ROUSE_HOLD is \"%s\", which is not the id of a hold", text);
}

struct rollout start_describe(const struct tool *tool)
{
    const struct options *options = &tool->options;
    const char *outer_job = getenv("ROUSE_JOB");
    struct rollout rollout = {
        .fleet = &tool->fleet,
        .request = tool_request(tool, OP_START),
        .pacing = tool_pacing(tool),
        .timeout_ms = option_span_ms(options, FLAG_TIMEOUT, 0),
        .insist = option_given(options, FLAG_YES),
        .nested = outer_job && *outer_job,
        .recording = tool_recording(tool),
    };
    rollout.request.wait = flag_against_waiting(options) ? MAYBE_FALSE : MAYBE_UNSAID;
    rollout.request.diff = option_given(options, FLAG_DIFF);
    rollout.request.enforce = option_given(options, FLAG_NO_NOOP);
    rollout.request.delay_ms = option_span_ms(options, FLAG_IN, 0);
    rollout.request.splay_ms = option_span_ms(options, FLAG_SPLAY, 0);
    return rollout;
}

bool start_confirm(const struct rollout *rollout, struct error *error)
{
    const struct hosts *hosts = &rollout->fleet->hosts;
    struct buffer question = {0};
    char *targets = wording_hosts(hosts, SHOWN_TARGETS_MAX);
    wording_add_request(&question, &rollout->request);
    buffer_printf(&question, "\non %zu host%s: %s\nGo ahead?", hosts->count,
                  wording_plural(hosts->count), targets);
    bool agreed = console_confirm(question.data);
    buffer_free(&question);
    free(targets);
    return agreed || error_set(error, "nothing was sent");
}

/* Keeps a slip of the hand from reaching a whole fleet at once. */
static bool check_breadth(const struct tool *tool, const struct rollout *rollout, bool confirmed,
                          struct error *error)
{
    const struct request *request = &rollout->request;
    size_t total = tool->fleet.hosts.count;
    if (rollout->insist || request->dry_run)
        return true;
    if (strcmp(request->action, "run") != 0)
        return total <= UNASKED_MAX || confirmed || !console_can_ask() ||
               start_confirm(rollout, error);
    const char *no_wait = flag_against_waiting(&tool->options);
    if (no_wait && !request->splay_ms && total > rollout_window(rollout))
        return error_set(error,
                         "--%s would start %zu runs at once, more than the window of %zu; spread "
                         "them with --splay, or insist with --yes",
                         no_wait, total, rollout_window(rollout));
    return true;
}

int start_rollout(struct tool *tool, struct rollout *rollout, bool confirmed)
{
    struct request *request = &rollout->request;
    struct error error;
    if (!start_inherited_hold(&request->hold, &error) || !start_check_request(request, &error) ||
        !tool_connect(tool, &error) || !start_check_quorum(tool, &rollout->pacing, &error) ||
        !check_breadth(tool, rollout, confirmed, &error))
        return tool_refuse(&error);
    struct report_plan plan = {0};
    if (!request->dry_run) {
        request->job = jobid_new();
        plan = (struct report_plan){&request->job, .recorded = true, .repeatable = true};
    }
    struct report_style style = tool_style(tool);
    if (!(rollout->report = report_new(&tool->fleet, &style, &plan, &error)))
        return tool_refuse(&error);

    struct rollout_results results = rollout_run(rollout, &error);
    free(results.outcomes);
    if (results.end == ROLLOUT_FINISHED)
        return report_finish(rollout->report);
    if (results.end == ROLLOUT_WITHDRAWN) {
        report_withdraw(rollout->report);
        return STATUS_NOTHING_SENT;
    }
    report_discard(rollout->report);
    return tool_refuse(&error);
}

int start_asking(struct tool *tool, struct request *request, const struct view *view,
                 const struct buffer *upload)
{
    struct error error;
    struct report_style style = tool_style(tool);
    struct fanout fanout = tool_fanout(tool, request);
    fanout.plan.upload = upload;
    fanout.plan.job = request->job.text[0] ? &request->job : NULL;
    if (start_check_request(request, &error) && tool_connect(tool, &error))
        fanout.report =
            report_new(&tool->fleet, &style, &(struct report_plan){.view = view}, &error);
    if (fanout.report)
        fanout_run(&fanout);
    request_free(request);
    return fanout.report ? report_finish(fanout.report) : tool_refuse(&error);
}
