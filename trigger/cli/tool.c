#include "trigger/cli/tool.h"

#include <stdlib.h>

#include "common/base/words.h"
#include "trigger/history/last.h"
#include "trigger/process/console.h"
#include "trigger/process/signals.h"
#include "trigger/process/spool.h"
#include "trigger/rollout/hook.h"

static const bool is_pacing[FLAG_COUNT] = {FLAG(PARALLEL), FLAG(BATCH),    FLAG(BATCH_WAIT),
                                           FLAG(CANARY),   FLAG(MAX_FAIL), FLAG(QUORUM)};

static char *spell_invocation(const struct tool *tool)
{
    static const enum flag lasting[] = {FLAG_CONFIG, FLAG_PROXY, FLAG_VIA};
    struct buffer line = {0};
    buffer_add_text(&line, "rouse");
    for (size_t i = 0; i < COUNT_OF(lasting); i++) {
        if (!option_given(&tool->options, lasting[i]))
            continue;
        if (lasting[i] == FLAG_CONFIG)
            buffer_add_text(&line, " -c ");
        else
            buffer_printf(&line, " --%s ", flag_table[lasting[i]].name);
        words_quote(&line, option_text(&tool->options, lasting[i]));
    }
    return buffer_take(&line);
}

bool tool_configure(struct tool *tool, struct error *error)
{
    struct options *options = &tool->options;
    if (!config_load(&tool->config, option_text(options, FLAG_CONFIG), error))
        return false;
    for (int flag = 0; flag < FLAG_COUNT; flag++)
        if (!is_pacing[flag] || (options->command && options->command->paced))
            options->defaults[flag] = tool->config.defaults[flag];
    tool->invocation = spell_invocation(tool);
    spool_set_directory(tool->config.state_dir);
    return true;
}

struct selection tool_selection(const struct tool *tool)
{
    const struct options *options = &tool->options;
    return (struct selection){
        .queries = options->given[FLAG_QUERY],
        .excluded = options->given[FLAG_EXCLUDE],
        .sources = option_given(options, FLAG_INVENTORY) ? options->given[FLAG_INVENTORY]
                                                         : tool->config.inventory,
        .domain = option_given(options, FLAG_NO_FQDN) ? NULL : tool->config.domain,
        .port = (int)option_number(options, FLAG_PUPPETPORT, tool->config.port),
        .timeout_ms = tool->config.inventory_timeout_ms,
        .cache_ms = tool->config.inventory_cache_ms,
        .state_dir = tool->config.state_dir,
        .query_program = tool->config.query_program,
    };
}

/* Frees the warnings, and passes on `selected`. */
static bool warn_of(struct strlist *warnings, bool selected)
{
    for (size_t i = 0; i < warnings->count; i++)
        console_note("warning: %s", warnings->items[i]);
    strlist_free(warnings);
    return selected;
}

static bool connect_for(struct tool *tool, bool brokered, struct error *error)
{
    struct net_settings settings;
    if (!tool_net_settings(tool, &settings, error))
        return false;
    if (!tool->fleet.base && !(tool->fleet.base = event_base_new()))
        return error_errno(error, "cannot start the event loop");
    if (!tool->fleet.net) {
        getrlimit(RLIMIT_NOFILE, &tool->descriptors);
        enum tls_part unused;
        tool->fleet.net = net_new(tool->fleet.base, &settings, &unused, error);
    }
    return tool->fleet.net && (!brokered || net_use_broker(tool->fleet.net, &settings, error));
}

static bool list_online(void *context, struct strlist *names, struct error *error)
{
    struct tool *tool = context;
    return connect_for(tool, true, error) && net_roll_call(tool->fleet.net, names, error);
}

/* The command line, then what the inventory or the job's record says, then rouse.conf. */
static bool settle_ways(struct tool *tool, struct error *error)
{
    const char *text = option_text(&tool->options, FLAG_VIA);
    enum via via = VIA_UNSTATED;
    if (text && !via_parse(text, &via, error))
        return false;
    for (size_t i = 0; i < tool->fleet.hosts.count; i++)
        if (!tool->fleet.hosts.items[i].via || option_given(&tool->options, FLAG_VIA))
            tool->fleet.hosts.items[i].via = via;
    return true;
}

bool tool_has_targets(const struct tool *tool, size_t first)
{
    return tool->options.words.count > first ||
           (tool->options.words.count == first && option_given(&tool->options, FLAG_QUERY));
}

bool tool_select(struct tool *tool, size_t first, struct error *error)
{
    const struct strlist *words = &tool->options.words;
    const struct command *command = tool->options.command;
    if (!tool_has_targets(tool, first))
        return error_set(error, "no targets; usage: rouse %s %s", command->name, command->usage);
    struct selection selection = tool_selection(tool);
    selection.targets =
        (struct strlist){first ? words->items + first : words->items, words->count - first};
    selection.warnings = &(struct strlist){0};
    selection.online = (struct online_source){list_online, tool};
    return warn_of(selection.warnings, select_hosts(&selection, &tool->fleet.hosts, error)) &&
           settle_ways(tool, error);
}

bool tool_select_among(struct tool *tool, const struct hosts *known, struct error *error)
{
    struct selection selection = tool_selection(tool);
    selection.warnings = &(struct strlist){0};
    selection.online = (struct online_source){list_online, tool};
    return warn_of(selection.warnings,
                   select_among(&selection, known, &tool->fleet.hosts, error)) &&
           settle_ways(tool, error);
}

bool tool_select_groups(struct tool *tool, struct group_sizes *sizes, struct error *error)
{
    struct selection selection = tool_selection(tool);
    selection.targets = tool->options.words;
    selection.warnings = &(struct strlist){0};
    selection.online = (struct online_source){list_online, tool};
    return warn_of(selection.warnings, select_group_sizes(&selection, sizes, error));
}

bool tool_net_settings(struct tool *tool, struct net_settings *settings, struct error *error)
{
    if (!config_complete_tls(&tool->config, error))
        return false;
    *settings = (struct net_settings){
        .tls = tool->config.tls,
        .broker = &tool->config.broker,
        .state_dir = tool->config.state_dir,
        .proxy = option_text(&tool->options, FLAG_PROXY),
        .connect_timeout_ms =
            option_span_ms(&tool->options, FLAG_CONNECT_TIMEOUT, NET_CONNECT_TIMEOUT_MS),
        .session_lifetime_ms = tool->config.session_lifetime_ms,
        .workers = tool->config.workers,
    };
    return true;
}

bool tool_connect(struct tool *tool, struct error *error)
{
    bool brokered = false;
    for (size_t i = 0; i < tool->fleet.hosts.count; i++)
        brokered |= tool->fleet.hosts.items[i].via == VIA_BROKER;
    return connect_for(tool, brokered, error);
}

int tool_refuse(const struct error *error)
{
    console_note("%s", error->text);
    return STATUS_NOTHING_SENT;
}

struct request tool_request(const struct tool *tool, enum op op)
{
    return (struct request){
        op,
        .reason = xstrdup_or_null(option_text(&tool->options, FLAG_REASON)),
        .where = strlist_copy(&tool->options.given[FLAG_WHERE]),
        .dry_run = option_given(&tool->options, FLAG_DRY_RUN),
    };
}

struct pacing tool_pacing(const struct tool *tool)
{
    static const enum flag flags[PACING_COUNT] = {
        [PACING_CANARY] = FLAG_CANARY,
        [PACING_MAX_FAIL] = FLAG_MAX_FAIL,
        [PACING_WAIT_BACK] = FLAG_WAIT_BACK,
        [PACING_PARALLEL] = FLAG_PARALLEL,
        [PACING_BATCH] = FLAG_BATCH,
        [PACING_BATCH_WAIT] = FLAG_BATCH_WAIT,
        [PACING_QUORUM] = FLAG_QUORUM,
        [PACING_ALLOW_DOWN] = FLAG_ALLOW_DOWN,
        [PACING_KEEP_TRYING] = FLAG_KEEP_TRYING,
        [PACING_BEFORE] = FLAG_BEFORE,
        [PACING_AFTER] = FLAG_AFTER,
        [PACING_HOOK_TIMEOUT] = FLAG_HOOK_TIMEOUT,
        [PACING_CHECK] = FLAG_CHECK,
        [PACING_CHECK_FOR] = FLAG_CHECK_FOR,
        [PACING_CONFIRM] = FLAG_CONFIRM,
    };
    struct pacing pacing = {0};
    for (int key = 0; key < PACING_COUNT; key++) {
        const char *text = option_text(&tool->options, flags[key]);
        bool typed = option_given(&tool->options, flags[key]);
        if (text)
            pacing_set(&pacing, key, text, typed ? ORIGIN_COMMAND_LINE : ORIGIN_DEFAULT);
    }
    return pacing;
}

struct report_style tool_style(const struct tool *tool)
{
    const struct options *options = &tool->options;
    return (struct report_style){
        .json = option_given(options, FLAG_JSON),
        .stream = option_given(options, FLAG_STREAM),
        .by_host = option_given(options, FLAG_BY_HOST),
        .detailed_exit = option_given(options, FLAG_DETAILED_EXIT),
        .files = options->given[FLAG_REPORT],
        .outdir = option_given(options, FLAG_DRY_RUN) ? NULL : option_text(options, FLAG_OUTDIR),
        .invocation = tool->invocation,
        .inventories = options->given[FLAG_INVENTORY],
        .facts = options->given[FLAG_FACT],
    };
}

struct recording tool_recording(const struct tool *tool)
{
    return (struct recording){tool->options.command->name, tool->config.state_dir,
                              .keep_for_ms = tool->config.keep_for_ms};
}

void tool_count_as_last(const struct tool *tool, const struct jobid *job)
{
    if (!option_given(&tool->options, FLAG_DRY_RUN) && !hook_is_caller())
        last_note(tool->config.state_dir, tool->options.command->name, job);
}

static bool only_asks(const struct request *request)
{
    return request->op == OP_PING || request->op == OP_STATUS || request->op == OP_ACTIONS ||
           request->op == OP_FACTS;
}

struct fanout tool_fanout(const struct tool *tool, const struct request *request)
{
    struct share parallel = {.amount = FANOUT_WIDE};
    option_share(&tool->options, FLAG_PARALLEL, &parallel);
    struct fanout fanout =
        fanout_new(&tool->fleet, request, share_width(parallel, tool->fleet.hosts.count),
                   option_span_ms(&tool->options, FLAG_TIMEOUT, 0));
    fanout.may_widen = only_asks(request) && !option_text(&tool->options, FLAG_PARALLEL);
    return fanout;
}

void tool_free(struct tool *tool)
{
    net_free(tool->fleet.net);
    signals_free();
    if (tool->fleet.base)
        event_base_free(tool->fleet.base);
    hosts_free(&tool->fleet.hosts);
    free(tool->invocation);
    config_free(&tool->config);
    options_free(&tool->options);
}
