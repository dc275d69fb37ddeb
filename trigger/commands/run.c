/* run, do and kick: each builds a roll-out from its own command line. */
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "trigger/commands/commands.h"
#include "trigger/commands/start.h"
#include "trigger/process/console.h"

/* A convergence run, with the parameters that Puppet's flags stand for. */
static struct rollout describe_run(const struct tool *tool)
{
    static const struct {
        enum flag flag;
        const char *parameter;
    } flags[] = {
        {FLAG_NOOP, "noop"},
        {FLAG_TAG, "tag"},
        {FLAG_SKIP_TAG, "skip_tag"},
        {FLAG_ENVIRONMENT, "environment"},
        {FLAG_IGNORESCHEDULES, "ignoreschedules"},
    };
    const struct options *options = &tool->options;
    struct rollout rollout = start_describe(tool);
    rollout.request.action = xstrdup("run");
    rollout.request.until_stable = option_number(options, FLAG_UNTIL_STABLE, 0);
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (!option_given(options, flags[i].flag))
            continue;
        char *value = strlist_join(&options->given[flags[i].flag], ",");
        strmap_add(&rollout.request.params, flags[i].parameter,
                   flag_table[flags[i].flag].value ? value : "true");
        free(value);
    }
    return rollout;
}

int command_run(struct tool *tool)
{
    struct error error;
    struct rollout rollout = describe_run(tool);
    bool ok = start_check_pacing(tool, &rollout.pacing, &error) && tool_select(tool, 0, &error);
    int status = ok ? start_rollout(tool, &rollout, false) : tool_refuse(&error);
    rollout_free(&rollout);
    return status;
}

int command_do(struct tool *tool)
{
    struct error error;
    struct rollout rollout = start_describe(tool);
    bool ok = start_check_pacing(tool, &rollout.pacing, &error) &&
              start_take_action(&tool->options.words, &rollout.request, &error) &&
              tool_select(tool, 0, &error);
    int status = ok ? start_rollout(tool, &rollout, false) : tool_refuse(&error);
    rollout_free(&rollout);
    return status;
}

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
    if (!tool_has_targets(tool, 0))
        return error_set(error, "no hosts; name some, or use --host, --class or --all");
    return tool_select(tool, 0, error);
}

static void print_request(const struct request *request)
{
    struct buffer line = {0};
    request_format(&line, request);
    console_note("request: %s", text_trim(line.data));
    buffer_free(&line);
}

/* `puppet kick`'s defaults and exit statuses. */
int command_kick(struct tool *tool)
{
    const struct options *options = &tool->options;
    struct error error;
    if (!select_kicked(tool, &error))
        return tool_refuse(&error);
    if (option_given(options, FLAG_TEST))
        return command_list(tool);

    struct rollout rollout = describe_run(tool);
    if (option_given(options, FLAG_DEBUG))
        print_request(&rollout.request);
    if (!pacing_given(&rollout.pacing, PACING_PARALLEL))
        pacing_set(&rollout.pacing, PACING_PARALLEL, "1", ORIGIN_DEFAULT);
    if (!option_given(options, FLAG_FOREGROUND)) {
        if (tool->fleet.hosts.count > ROLLOUT_RUN_WINDOW && !rollout.insist)
            console_note("warning: starting %zu runs without waiting for them, which may overload "
                         "the Puppet server; --foreground paces them",
                         tool->fleet.hosts.count);
        rollout.request.wait = MAYBE_FALSE;
        rollout.insist = true;
    }
    int status = start_rollout(tool, &rollout, false);
    rollout_free(&rollout);
    return status == STATUS_NOT_GOOD ? STATUS_KICK_FAILED : status;
}
