/* log: gathers the nodes' audit logs, prints them as one, and then says whose are missing. */
#include <stdlib.h>

#include "trigger/commands/commands.h"
#include "trigger/commands/start.h"
#include "trigger/output/timeline.h"
#include "trigger/process/console.h"

#define DEFAULT_TIMEOUT_MS (10 * MINUTE_MS)

struct gathering {
    struct timeline *timeline;
    /* One for each host: */
    struct answer *answers;
    bool *overflowed;
};

static void on_log(void *context, size_t host, const struct log_entry *entry)
{
    struct gathering *gathering = context;
    gathering->overflowed[host] |= !timeline_add(gathering->timeline, host, entry);
}

static void on_answer(void *context, size_t host, struct answer *answer)
{
    struct gathering *gathering = context;
    if (gathering->overflowed[host])
        result_set(&answer->result, OUTCOME_FAILED,
                   "there is too much to show; narrow it with --since, --by or --action");
    gathering->answers[host] = *answer;
    *answer = (struct answer){0};
}

static int gather_and_print(struct tool *tool, const struct request *request)
{
    size_t total = tool->fleet.hosts.count;
    struct report_style style = tool_style(tool);
    struct report_plan plan = {.off_stdout = true, .began_at_ms = clock_steady_ms()};
    struct error error;
    struct report *report = report_new(&tool->fleet, &style, &plan, &error);
    if (!report)
        return tool_refuse(&error);
    struct gathering gathering = {timeline_new(&tool->fleet.hosts),
                                  xcalloc(total, sizeof(struct answer)),
                                  xcalloc(total, sizeof(bool))};
    struct fanout fanout = tool_fanout(tool, request);
    if (!fanout.plan.timeout_ms)
        fanout.plan.timeout_ms = DEFAULT_TIMEOUT_MS;
    fanout.on_log = on_log;
    fanout.on_answer = on_answer;
    fanout.context = &gathering;
    fanout_run(&fanout);

    if (!timeline_print(gathering.timeline, style.json) && !style.json)
        console_note("no entries");
    for (size_t host = 0; host < total; host++) {
        report_answer(report, host, &gathering.answers[host]);
        answer_free(&gathering.answers[host]);
    }
    timeline_free(gathering.timeline);
    free(gathering.answers);
    free(gathering.overflowed);
    return report_finish(report);
}

int command_log(struct tool *tool)
{
    const struct options *options = &tool->options;
    struct request request = tool_request(tool, OP_LOG);
    request.since_ms = option_span_ms(options, FLAG_SINCE, 0);
    request.by = xstrdup_or_null(option_text(options, FLAG_BY));
    request.action = xstrdup_or_null(option_text(options, FLAG_ACTION));
    struct error error;
    bool ok = tool_select(tool, 0, &error) && start_check_request(&request, &error) &&
              tool_connect(tool, &error);
    int status = ok ? gather_and_print(tool, &request) : tool_refuse(&error);
    request_free(&request);
    return status;
}
