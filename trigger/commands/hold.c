/* hold and release. */
#include "trigger/commands/commands.h"
#include "trigger/commands/start.h"
#include "trigger/history/history.h"
#include "trigger/hold/hold.h"

#define DEFAULT_FOR_MS (30 * MINUTE_MS)
#define RECORDS_SEARCHED 2000

static bool check_hold(const struct tool *tool, const struct pacing *pacing, struct error *error)
{
    const struct options *options = &tool->options;
    if (option_given(options, FLAG_EXTEND))
        return !(options->program.count || option_given(options, FLAG_QUORUM)) ||
               error_set(error, "--extend takes no new hold, and so no command and no --quorum");
    if (!option_given(options, FLAG_REASON))
        return error_set(error, "a hold needs --reason, for those whom it keeps out");
    if (options->program.count && option_given(options, FLAG_NO_WAIT))
        return error_set(error,
                         "a command needs quiet hosts, and --no-wait does not wait for them");
    return start_check_quorum(tool, pacing, error);
}

static int perform_hold(struct tool *tool, struct hold_plan *plan)
{
    struct error error;
    if (!tool_select(tool, 0, &error) || !check_hold(tool, &plan->pacing, &error) ||
        !tool_connect(tool, &error) || !start_check_request(&plan->request, &error))
        return tool_refuse(&error);
    plan->window = tool_fanout(tool, &plan->request).rules.window;
    plan->descriptors = tool->descriptors;
    if (option_given(&tool->options, FLAG_EXTEND))
        return hold_extend(plan);
    if (!plan->request.dry_run)
        return hold_take(plan);
    plan->request.job = jobid_new();
    return start_asking(tool, &plan->request, NULL, NULL);
}

int command_hold(struct tool *tool)
{
    const struct options *options = &tool->options;
    struct hold_plan plan = {
        .fleet = &tool->fleet,
        .request = tool_request(tool, OP_HOLD),
        .pacing = tool_pacing(tool),
        .timeout_ms = option_span_ms(options, FLAG_TIMEOUT, 0),
        .waits_for_rival = option_given(options, FLAG_TIMEOUT),
        .argv = options->program.items,
        .recording = tool_recording(tool),
        .style = tool_style(tool),
    };
    plan.request.for_ms = option_span_ms(options, FLAG_FOR, DEFAULT_FOR_MS);
    plan.request.wait = option_given(options, FLAG_NO_WAIT) ? MAYBE_FALSE : MAYBE_UNSAID;
    int status = perform_hold(tool, &plan);
    request_free(&plan.request);
    pacing_free(&plan.pacing);
    return status;
}

/* A hold whose command is still running belongs to that command. */
static void add_own_holds(const char *state_dir, struct strlist *holds)
{
    struct strlist ids = {0};
    history_list(state_dir, RECORDS_SEARCHED, &ids);
    /* Those without a command come first: the others have mostly been released already. */
    for (int with_command = 0; with_command <= 1; with_command++) {
        for (size_t i = ids.count; i-- && holds->count < REQUEST_HOLDS_MAX;) {
            struct header header = history_header(state_dir, ids.items[i]);
            if (header.request.op == OP_HOLD && header.with_command == with_command &&
                !history_alive(state_dir, ids.items[i]))
                strlist_add(holds, ids.items[i]);
            header_free(&header);
        }
    }
    strlist_free(&ids);
}

int command_release(struct tool *tool)
{
    struct error error;
    struct jobid inherited = {0};
    if (!start_inherited_hold(&inherited, &error) || !tool_select(tool, 0, &error))
        return tool_refuse(&error);
    struct request request = tool_request(tool, OP_RELEASE);
    request.force = option_given(&tool->options, FLAG_FORCE);
    if (inherited.text[0])
        strlist_add(&request.holds, inherited.text);
    else
        add_own_holds(tool->config.state_dir, &request.holds);
    return start_asking(tool, &request, NULL, NULL);
}
