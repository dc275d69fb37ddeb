#include "trigger/cli/help.h"

#include <stdlib.h>
#include <string.h>

#define PAGE_WIDTH 79
#define TERM_WIDTH 26
#define TAGLINE "make configuration management act now"

/* Each table ends with {0}. */
struct entry {
    const char *term;
    const char *meaning;
};

static const struct entry targets[] = {
    {"web01, web01:8139", "one host"},
    {"'web[01-40,50]'", "a range"},
    {"@web, @all", "a group of the inventory"},
    {"'@web&@prod'", "the hosts in both"},
    {"'@web!@prod'", "the hosts in the first and not in the second"},
    {"^FILE, -", "the targets in a file, or on standard input"},
    {0},
};

static const struct entry statuses[] = {
    {"0", "every target is ok, changed, started or unmatched, and at least one matched"},
    {"1", "some target is not"},
    {"2", "nothing was sent: bad usage, bad configuration or no targets"},
    {"3", "with --detailed-exit, something changed or is pending; for kick, a host failed"},
    {"125", "the command of a hold never ran, or the hold lapsed"},
    {"130", "Ctrl-C"},
    {0},
};

static const struct entry variables[] = {
    {"ROUSE_CONFIG", "the configuration file, unless -c names one"},
    {"ROUSE_HOLD", "the id of a hold that jobs pass and that release ends"},
    {"ROUSE_JOB", "set inside a run on a node, where a job that has to wait is not waited for"},
    {"NO_COLOR", "turns colour off"},
    {0},
};

/* Fills lines from `column` on, and indents further ones as far. */
static void add_wrapped(struct buffer *out, size_t column, const char *text)
{
    size_t used = column;
    while (*text) {
        size_t word = strcspn(text, " ");
        if (used > column && used + 1 + word > PAGE_WIDTH) {
            buffer_printf(out, "\n%*s", (int)column, "");
            used = column;
        } else if (used > column) {
            buffer_add_char(out, ' ');
            used++;
        }
        buffer_add(out, text, word);
        used += word;
        text += word + (text[word] == ' ');
    }
    buffer_add_char(out, '\n');
}

static void add_entry(struct buffer *out, int width, const char *term, const char *meaning)
{
    buffer_printf(out, "  %-*s", width - 2, term);
    if ((int)strlen(term) + 4 > width)
        buffer_printf(out, "\n%*s", width, "");
    add_wrapped(out, (size_t)width, meaning);
}

static void add_entries(struct buffer *out, const char *heading, int width,
                        const struct entry *entries)
{
    buffer_printf(out, "\n%s:\n", heading);
    for (; entries->term; entries++)
        add_entry(out, width, entries->term, entries->meaning);
}

static char *spell_flag(const struct flag_row *row, bool with_letter)
{
    struct buffer spelt = {0};
    if (with_letter)
        buffer_printf(&spelt, "-%s, ", row->letter);
    buffer_printf(&spelt, "--%s", row->name);
    if (row->value)
        buffer_printf(&spelt, " %s", row->value);
    return buffer_take(&spelt);
}

/* For kick, -c is --class, and so not --config. */
static bool has_letter(const struct command *command, int flag)
{
    const char *letter = flag_table[flag].letter;
    return letter && options_find_flag(command, (char[]){'-', *letter, '\0'}) == flag;
}

static void add_flags(struct buffer *out, const struct command *command)
{
    const char *heading = NULL;
    for (int flag = 0; flag < FLAG_COUNT; flag++) {
        const struct flag_row *row = &flag_table[flag];
        heading = row->heading ? row->heading : heading;
        if (!command->flags[flag])
            continue;
        if (heading)
            buffer_printf(out, "\n%s:\n", heading);
        heading = NULL;
        char *spelt = spell_flag(row, has_letter(command, flag));
        add_entry(out, TERM_WIDTH, spelt, row->help);
        free(spelt);
    }
}

static void add_command(struct buffer *out, const struct command *command)
{
    buffer_printf(out, "Usage: rouse %s [OPTION]...%s%s\n\n%c%s.\n", command->name,
                  *command->usage ? " " : "", command->usage, command->summary[0] - 'a' + 'A',
                  command->summary + 1);
    if (command->details) {
        buffer_add_char(out, '\n');
        add_wrapped(out, 0, command->details);
    }
    add_flags(out, command);
    buffer_add_text(out, "\nExamples:\n");
    for (size_t i = 0; i < COMMAND_EXAMPLES_MAX && command->examples[i]; i++)
        buffer_printf(out, "  %s\n", command->examples[i]);
}

static void add_overview(struct buffer *out, const struct command *table)
{
    buffer_add_text(out, "Usage: rouse [-c FILE] COMMAND [OPTION]... [TARGET]...\n\n"
                         "rouse: " TAGLINE ".\n\nCommands:\n");
    for (const struct command *command = table; command->name; command++)
        add_entry(out, 17, command->name, command->summary);
    add_entries(out, "Targets", 22, targets);
    add_entries(out, "Exit status", 7, statuses);
    buffer_add_text(out, "\nExamples:\n");
    for (const struct command *command = table; command->paced; command++)
        buffer_printf(out, "  %s\n", command->examples[0]);
    buffer_add_text(out, "\n\"rouse COMMAND --help\" has a command's options and examples.\n");
}

void help_print(enum output_stream stream, const struct command *table,
                const struct command *command)
{
    struct buffer out = {0};
    if (command)
        add_command(&out, command);
    else
        add_overview(&out, table);
    console_flush(stream, &out);
}

/* Adds text that scdoc is to take literally, between two pieces of its markup. */
static void add_literal(struct buffer *out, const char *before, const char *text, const char *after)
{
    buffer_add_text(out, before);
    for (const char *at = text; *at; at++) {
        if (strchr("\\*_", *at) || (at == text && strchr("-.#[|;", *at)))
            buffer_add_char(out, '\\');
        buffer_add_char(out, *at);
    }
    buffer_add_text(out, after);
}

static void add_section(struct buffer *out, const char *heading, const struct entry *entries)
{
    buffer_printf(out, "# %s\n\n", heading);
    for (; entries->term; entries++) {
        add_literal(out, "*", entries->term, "*\n");
        add_literal(out, "\t", entries->meaning, "\n\n");
    }
}

static void add_manual_command(struct buffer *out, const struct command *command)
{
    buffer_printf(out, "*rouse %s*", command->name);
    add_literal(out, *command->usage ? " " : "", command->usage, "\n");
    buffer_printf(out, "\t%c", command->summary[0] - 'a' + 'A');
    add_literal(out, "", command->summary + 1, ".");
    add_literal(out, command->details ? " " : "", command->details ? command->details : "", "\n\n");
    buffer_add_text(out, "\t```\n");
    for (size_t i = 0; i < COMMAND_EXAMPLES_MAX && command->examples[i]; i++)
        buffer_printf(out, "\t%s\n", command->examples[i]);
    buffer_add_text(out, "\t```\n\n");
}

static void add_manual_flag(struct buffer *out, const struct command *table, int flag)
{
    const struct flag_row *row = &flag_table[flag];
    if (row->heading && flag)
        buffer_printf(out, "## %s\n\n", row->heading);
    char *spelt = spell_flag(row, row->letter != NULL);
    add_literal(out, "*", spelt, "*\n");
    free(spelt);
    buffer_printf(out, "\t%c", row->help[0] - 'a' + 'A');
    add_literal(out, "", row->help + 1, row->repeats ? ". May be repeated." : ".");
    struct buffer takers = {0};
    bool all = true;
    for (const struct command *command = table; command->name; command++) {
        if (command->flags[flag])
            buffer_printf(&takers, "%s%s", takers.length ? ", " : "", command->name);
        else
            all = false;
    }
    if (!all)
        buffer_printf(out, " For %s.", buffer_text(&takers));
    buffer_add_text(out, "\n\n");
    buffer_free(&takers);
}

void help_print_manual(const struct command *table)
{
    struct buffer out = {0};
    buffer_add_text(&out, "rouse(1)\n\n# NAME\n\nrouse - " TAGLINE "\n\n# SYNOPSIS\n\n"
                          "*rouse* [*-c* _FILE_] _COMMAND_ [_OPTION_]... [_TARGET_]...\n\n"
                          "# COMMANDS\n\n");
    for (const struct command *command = table; command->name; command++)
        add_manual_command(&out, command);
    add_section(&out, "TARGETS", targets);
    buffer_add_text(&out, "# OPTIONS\n\nOptions may stand anywhere among the arguments. A time "
                          "is 90, 90s, 500ms, 5m, 2h or 7d.\n\n");
    for (int flag = 0; flag < FLAG_COUNT; flag++)
        add_manual_flag(&out, table, flag);
    add_section(&out, "EXIT STATUS", statuses);
    add_section(&out, "ENVIRONMENT", variables);
    buffer_add_text(&out, "# SEE ALSO\n\n*rouse.conf*(5), *roused*(8), *rouse-ca*(1)\n");
    console_flush(OUTPUT_STDOUT, &out);
}
