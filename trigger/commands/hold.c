/* hold and release. */
#include "trigger/hold/hold.h"
#include "trigger/commands/commands.h"
#include "trigger/commands/start.h"

#define DEFAULT_FOR_MS (30 * MINUTE_MS)

static bool check_hold(const struct tool *tool, const struct pacing *pacing, struct error *error)
{
    const struct options *options = &tool->options;
    if (option_span_ms(options, FLAG_FOR, 0) > REQUEST_SPAN_MAX_MS)
        return error_set(error,
                         "--for: a hold lasts from 1s to 7d; for longer, see \"rouse disable\"");
    if (option_given(options, FLAG_KEEP_ON_FAILURE) && !options->program.count)
        return error_set(error, "--keep-on-failure needs a command after --");
    if (option_given(options, FLAG_EXTEND))
        return !(options->program.count || option_given(options, FLAG_QUORUM)) ||
               error_set(error, "--extend takes no new hold, and so no command and no --quorum");
    if (!option_given(options, FLAG_REASON))
        return error_set(error, "a hold needs --reason, for those whom it keeps out");
    if (options->program.count && option_given(options, FLAG_NO_WAIT))
        return error_set(error,
                         "a command needs quiet hosts, and --no-wait does not wait for them");
    return start_check_quorum(&tool->fleet, pacing, error);
}

static int perform_hold(struct tool *tool, struct hold_plan *plan)
{
    struct error error;
    if (!tool_select(tool, 0, &error) || !check_hold(tool, &plan->pacing, &error) ||
        !tool_connect(tool, &error) || !start_check_request(&plan->request, &error))
        return tool_refuse(&error);
    plan->window = tool_fanout(tool, &plan->request).rules.window;
    plan->descriptors = tool->descriptors;
    if (option_given(&tool->options, FLAG_EXTEND)) {
        tool_count_as_last(tool, NULL);
        return hold_extend(plan);
    }
    if (!plan->request.dry_run)
        return hold_take(plan);
    plan->request.job = jobid_new();
    return start_asking(tool, &plan->request, NULL);
}

static struct hold_plan describe_plan(const struct tool *tool, enum op op)
{
    const struct options *options = &tool->options;
    return (struct hold_plan){
        .fleet = &tool->fleet,
        .request = tool_request(tool, op),
        .pacing = tool_pacing(tool),
        .timeout_ms = option_span_ms(options, FLAG_TIMEOUT, 0),
        .waits_for_rival = option_given(options, FLAG_TIMEOUT),
        .argv = options->program.items,
        .keep_on_failure = option_given(options, FLAG_KEEP_ON_FAILURE),
        .recording = tool_recording(tool),
        .style = tool_style(tool),
    };
}

static void free_plan(struct hold_plan *plan)
{
    request_free(&plan->request);
    pacing_free(&plan->pacing);
}

int command_hold(struct tool *tool)
{
    const struct options *options = &tool->options;
    struct hold_plan plan = describe_plan(tool, OP_HOLD);
    plan.request.for_ms = option_span_ms(options, FLAG_FOR, DEFAULT_FOR_MS);
    plan.request.wait = option_given(options, FLAG_NO_WAIT) ? MAYBE_FALSE : MAYBE_UNSAID;
    int status = perform_hold(tool, &plan);
    free_plan(&plan);
    return status;
}

int command_release(struct tool *tool)
{
    struct error error;
    struct jobid inherited = {0};
    if (!start_inherited_hold(&inherited, &error) || !tool_select(tool, 0, &error))
        return tool_refuse(&error);
    struct hold_plan plan = describe_plan(tool, OP_RELEASE);
    plan.window = tool_fanout(tool, &plan.request).rules.window;
    plan.request.force = option_given(&tool->options, FLAG_FORCE);
    if (inherited.text[0])
        strlist_add(&plan.request.holds, inherited.text);
    bool ok = start_check_request(&plan.request, &error) && tool_connect(tool, &error);
    if (ok)
        tool_count_as_last(tool, NULL);
    int status = ok ? hold_release(&plan) : tool_refuse(&error);
    free_plan(&plan);
    return status;
}
