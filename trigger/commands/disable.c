/* disable and enable. */
#include "trigger/commands/commands.h"
#include "trigger/commands/start.h"

int command_disable(struct tool *tool)
{
    struct options *options = &tool->options;
    struct error error;
    if (!tool_select(tool, 0, &error))
        return tool_refuse(&error);
    if (!option_given(options, FLAG_REASON)) {
        error_set(&error, "disabling needs --reason, for those who find the hosts that way");
        return tool_refuse(&error);
    }
    /* Like a hold, it waits for the run under way. */
    if (!options->defaults[FLAG_TIMEOUT])
        options->defaults[FLAG_TIMEOUT] = "3h";
    struct request request = tool_request(tool, OP_DISABLE);
    request.job = jobid_new();
    request.expires_after_ms = option_span_ms(options, FLAG_FOR, 0);
    request.wait = option_given(options, FLAG_NO_WAIT) ? MAYBE_FALSE : MAYBE_UNSAID;
    return start_asking(tool, &request, NULL);
}

int command_enable(struct tool *tool)
{
    struct error error;
    if (!tool_select(tool, 0, &error))
        return tool_refuse(&error);
    struct request request = tool_request(tool, OP_ENABLE);
    return start_asking(tool, &request, NULL);
}
