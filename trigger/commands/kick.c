/* `puppet kick`'s command line, defaults and exit statuses, on top of `rouse run`. */
#include <stdlib.h>

#include "common/protocol/wire.h"
#include "trigger/commands/commands.h"
#include "trigger/commands/start.h"
#include "trigger/job/request.h"

static bool select_kicked(struct tool *tool, struct error *error)
{
    struct options *options = &tool->options;
    const struct strlist *hosts = &options->given[FLAG_HOST];
    const struct strlist *classes = &options->given[FLAG_CLASS];
    for (size_t i = 0; i < hosts->count; i++)
        strlist_add(&options->words, hosts->items[i]);
    for (size_t i = 0; i < classes->count; i++)
        strlist_take(&options->words, xasprintf("@%s", classes->items[i]));
    if (option_given(options, FLAG_ALL))
        strlist_add(&options->words, "@all");
    if (!options->words.count)
        return error_set(error, "no hosts; name some, or use --host, --class or --all");
    return tool_select(tool, 0, error);
}

int command_kick(struct tool *tool)
{
    struct options *options = &tool->options;
    struct error error;
    if (!select_kicked(tool, &error))
        return tool_refuse(&error);
    if (option_given(options, FLAG_TEST))
        return command_list(tool);

    options->defaults[FLAG_PARALLEL] = "1";
    if (!option_given(options, FLAG_FOREGROUND)) {
        if (tool->hosts.count > START_RUN_WINDOW && !option_given(options, FLAG_YES))
            console_note("warning: starting %zu runs without waiting for them, which may overload "
                         "the Puppet server; --foreground paces them",
                         tool->hosts.count);
        options_set(options, FLAG_NO_WAIT, "", &error);
        options_set(options, FLAG_YES, "", &error);
    }
    json_t *request = request_new("start", options);
    wire_set_text(request, "action", "run");
    request_add_puppet_flags(request, options);
    if (option_given(options, FLAG_DEBUG)) {
        char *text = json_dumps(request, JSON_COMPACT);
        console_note("request: %s", text);
        free(text);
    }
    int status = start_job(tool, request);
    return status == STATUS_NOT_GOOD ? STATUS_KICK_FAILED : status;
}
