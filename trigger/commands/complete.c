/* What the shell may offer next, from the tables, the inventory and the job records. */
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "trigger/commands/commands.h"
#include "trigger/history/history.h"
#include "trigger/process/console.h"

#define JOBS_OFFERED 20
#define JOBS_SEARCHED 200
/* The admin is waiting at the prompt. */
#define SOURCE_TIMEOUT_MS (2 * SECOND_MS)

struct offers {
    const char *typed;
    struct buffer lines;
};

static void offer(struct offers *offers, const char *prefix, const char *name)
{
    char *word = xasprintf("%s%s", prefix, name);
    /* The shell inserts it unquoted, and names come from inventories and records. */
    if (text_starts(word, offers->typed) && text_made_of(word, TEXT_ALNUM "@._:-"))
        buffer_printf(&offers->lines, "%s\n", word);
    free(word);
}

static struct selection quick_selection(const struct tool *tool)
{
    struct selection selection = tool_selection(tool);
    selection.excluded = selection.queries = (struct strlist){0};
    selection.timeout_ms = SOURCE_TIMEOUT_MS;
    return selection;
}

static void offer_groups(struct offers *offers, const struct tool *tool, const char *prefix)
{
    struct selection selection = quick_selection(tool);
    struct strlist groups = {0};
    struct error unused;
    select_group_names(&selection, &groups, &unused);
    if (tool->config.broker.urls.count && !strlist_has(&groups, ONLINE_GROUP))
        strlist_add(&groups, ONLINE_GROUP);
    for (size_t i = 0; i < groups.count; i++)
        offer(offers, prefix, groups.items[i]);
    strlist_free(&groups);
}

static void offer_targets(struct offers *offers, struct tool *tool)
{
    if (!*offers->typed || *offers->typed == '@') {
        offer_groups(offers, tool, "@");
        return;
    }
    struct selection selection = quick_selection(tool);
    struct error unused;
    strlist_add(&selection.targets, "@all");
    select_hosts(&selection, &tool->fleet.hosts, &unused);
    strlist_free(&selection.targets);
    for (size_t i = 0; i < tool->fleet.hosts.count; i++)
        offer(offers, "", tool->fleet.hosts.items[i].name);
}

static void offer_jobs(struct offers *offers, const struct tool *tool)
{
    struct strlist ids = {0};
    history_list(tool->config.state_dir, JOBS_OFFERED, &ids);
    offer(offers, "", "last");
    for (size_t i = 0; i < ids.count; i++)
        offer(offers, "", ids.items[i]);
    strlist_free(&ids);
}

/* Only a node knows its actions, so these are the ones used lately. */
static void offer_actions(struct offers *offers, const struct tool *tool)
{
    struct strlist ids = {0};
    struct strlist seen = {0};
    history_list(tool->config.state_dir, JOBS_SEARCHED, &ids);
    for (size_t i = 0; i < ids.count; i++) {
        struct header header = history_header(tool->config.state_dir, ids.items[i]);
        const char *action = header.request.action;
        if (action && !strlist_has(&seen, action)) {
            strlist_add(&seen, action);
            offer(offers, "", action);
        }
        header_free(&header);
    }
    strlist_free(&seen);
    strlist_free(&ids);
}

static void offer_value(struct offers *offers, struct tool *tool, int flag)
{
    if (flag == FLAG_CLASS)
        offer_groups(offers, tool, "");
    else if (flag == FLAG_EXCLUDE || flag == FLAG_HOST)
        offer_targets(offers, tool);
    else if (flag == FLAG_CONFIG || flag == FLAG_INVENTORY || flag == FLAG_OUTDIR ||
             flag == FLAG_REPORT)
        buffer_add_text(&offers->lines, ":files\n");
}

static void offer_flags(struct offers *offers, const struct command *command)
{
    static const bool general[FLAG_COUNT] = {FLAG(CONFIG), FLAG(HELP), FLAG(VERSION)};
    const bool *flags = command ? command->flags : general;
    for (int flag = 0; flag < FLAG_COUNT; flag++)
        if (flags[flag])
            offer(offers, "--", flag_table[flag].name);
}

static void offer_operand(struct offers *offers, struct tool *tool)
{
    const struct command *command = tool->options.command;
    enum operand operand = command ? command->first : OPERAND_COMMAND;
    if (tool->options.words.count && operand != OPERAND_NONE)
        operand = operand == OPERAND_COMMAND ? OPERAND_NONE : OPERAND_TARGET;
    if (operand == OPERAND_TARGET || option_given(&tool->options, FLAG_BY))
        offer_targets(offers, tool);
    else if (operand == OPERAND_JOB)
        offer_jobs(offers, tool);
    else if (operand == OPERAND_ACTION)
        offer_actions(offers, tool);
    else if (operand == OPERAND_FILE)
        buffer_add_text(&offers->lines, ":files\n");
    for (command = command_table; operand == OPERAND_COMMAND && command->name; command++)
        offer(offers, "", command->name);
}

/* The flag whose value is being typed, or -1. */
static int open_flag(const struct command *command, const char *previous)
{
    bool alone =
        previous[0] == '-' && (previous[1] == '-' ? !strchr(previous, '=') : strlen(previous) == 2);
    int flag = alone ? options_find_flag(command, previous) : -1;
    return flag >= 0 && flag_table[flag].value ? flag : -1;
}

void complete_print(struct tool *tool, char **words, size_t count)
{
    struct offers offers = {.typed = words[count - 1]};
    const char *previous = count > 1 ? words[count - 2] : "";
    struct error unused; /* a half-typed line is seldom valid, and what was read is enough */
    words[count - 1] = NULL;
    options_parse(&tool->options, words, &unused);
    tool_configure(tool, &unused);

    const struct command *command = tool->options.command;
    int flag = open_flag(command, previous);
    if (tool->options.program.count)
        buffer_add_text(&offers.lines, ":files\n");
    else if (command && command->runs_program && strcmp(previous, "--") == 0)
        buffer_add_text(&offers.lines, ":commands\n");
    else if (flag >= 0)
        offer_value(&offers, tool, flag);
    else if (*offers.typed == '-')
        offer_flags(&offers, command);
    else
        offer_operand(&offers, tool);
    console_flush(OUTPUT_STDOUT, &offers.lines);
}
