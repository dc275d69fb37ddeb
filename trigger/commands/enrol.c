/* enrol: reads its command line, and says where the files belong. */
#include "trigger/enrol/enrol.h"

#include <string.h>

#include "trigger/commands/commands.h"

#define DEFAULT_WAIT_MS HOUR_MS

static bool describe_plan(struct tool *tool, struct enrol_plan *plan, struct proxy *proxy,
                          struct error *error)
{
    const struct options *options = &tool->options;
    const char *server = option_text(options, FLAG_SERVER);
    const char *proxy_url = option_text(options, FLAG_PROXY);
    bool proxied = proxy_url && strcmp(proxy_url, SETTING_NONE) != 0;
    if (options->words.count != 1 || !server)
        return error_set(error, "usage: rouse enrol %s", options->command->usage);
    if (!enrol_check_name(options->words.items[0], error) ||
        (proxied && !proxy_parse(proxy_url, proxy, error)) ||
        !config_choose_own_tls(&tool->config, error))
        return false;
    if (!(tool->fleet.base = event_base_new()))
        return error_errno(error, "cannot start the event loop");
    *plan = (struct enrol_plan){
        .name = options->words.items[0],
        .server.base = tool->fleet.base,
        .server.proxy = proxied ? proxy : NULL,
        .server.connect_timeout_ms =
            option_span_ms(options, FLAG_CONNECT_TIMEOUT, NET_CONNECT_TIMEOUT_MS),
        .fingerprint = option_text(options, FLAG_FINGERPRINT),
        .paths = tool->config.tls,
        .wait_ms = option_given(options, FLAG_NO_WAIT)
                       ? 0
                       : option_span_ms(options, FLAG_TIMEOUT, DEFAULT_WAIT_MS),
    };
    if (!hostname_parse(server, NULL, &plan->server.name, error))
        return error_set(error, "--server: %s", error->text);
    if (!plan->server.name.port)
        plan->server.name.port = ENROL_PORT;
    return true;
}

int command_enrol(struct tool *tool)
{
    struct enrol_plan plan;
    struct proxy proxy = {0};
    struct error error;
    int status =
        describe_plan(tool, &plan, &proxy, &error) ? enrol_run(&plan) : tool_refuse(&error);
    proxy_free(&proxy);
    return status;
}
