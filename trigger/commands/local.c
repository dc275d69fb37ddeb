/* The commands that contact no node: list, jobs and help. */
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/protocol/wire.h"
#include "trigger/cli/help.h"
#include "trigger/commands/commands.h"
#include "trigger/history/history.h"
#include "trigger/history/past.h"
#include "trigger/output/lines.h"
#include "trigger/output/machine.h"
#include "trigger/output/table.h"
#include "trigger/output/wording.h"

#define JOBS_SHOWN 20

static void print_groups(const struct group_sizes *sizes)
{
    struct strlist heading = {0};
    struct strlist *rows = xcalloc(sizes->count, sizeof *rows);
    strlist_add(&heading, "GROUP");
    strlist_add(&heading, "HOSTS");
    for (size_t i = 0; i < sizes->count; i++) {
        char *target = xasprintf("@%s", sizes->items[i].name);
        table_cell(&rows[i], target);
        strlist_take(&rows[i], xasprintf("%zu", sizes->items[i].hosts));
        free(target);
    }
    table_print(&heading, rows, sizes->count);
    for (size_t i = 0; i < sizes->count; i++)
        strlist_free(&rows[i]);
    free(rows);
    strlist_free(&heading);
}

static int list_groups(struct tool *tool)
{
    struct error error;
    struct group_sizes sizes;
    bool ok = tool_select_groups(tool, &sizes, &error);
    bool as_json = option_given(&tool->options, FLAG_JSON);
    for (size_t i = 0; ok && as_json && i < sizes.count; i++) {
        json_t *line = json_pack("{s:s}", "type", "group");
        wire_set_text(line, "group", sizes.items[i].name);
        wire_set_number(line, "hosts", (int64_t)sizes.items[i].hosts);
        machine_print(line);
    }
    if (ok && !as_json)
        print_groups(&sizes);
    select_free_group_sizes(&sizes);
    return ok ? STATUS_GOOD : tool_refuse(&error);
}

static void print_host_json(const struct host *host)
{
    json_t *line =
        json_pack("{s:s,s:s,s:s,s:i,s:s}", "type", "host", "host", host->name, "address",
                  host_address(host), "port", host->port, "certname", host_certname(host));
    wire_set_text(line, "problem", host->problem);
    machine_print(line);
}

/* One line however many there are: a group's variable gives all of its hosts the same problem. */
static void warn_of_problems(const struct hosts *hosts)
{
    const struct host *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < hosts->count; i++)
        if (hosts->items[i].problem && !count++)
            first = &hosts->items[i];
    if (count == 1)
        console_note("warning: %s cannot be reached: %s", first->name, first->problem);
    else if (count)
        console_note("warning: %zu hosts cannot be reached, such as %s: %s", count, first->name,
                     first->problem);
}

int command_list(struct tool *tool)
{
    struct error error;
    if (option_given(&tool->options, FLAG_GROUPS))
        return list_groups(tool);
    const struct hosts *hosts = &tool->fleet.hosts;
    if (!hosts->count && !tool_select(tool, 0, &error))
        return tool_refuse(&error);
    struct buffer names = {0};
    for (size_t i = 0; i < hosts->count; i++) {
        if (option_given(&tool->options, FLAG_JSON))
            print_host_json(&hosts->items[i]);
        else
            buffer_printf(&names, "%s\n", hosts->items[i].name);
    }
    console_flush(OUTPUT_STDOUT, &names);
    warn_of_problems(hosts);
    return STATUS_GOOD;
}

static void print_job_json(const struct past *past, const size_t counts[OUTCOME_COUNT])
{
    const struct header *header = &past->header;
    json_t *line = json_pack("{s:s,s:s,s:I}", "type", "job", "job", past->job.text, "created_at",
                             (json_int_t)header->created_at);
    wire_set_text(line, "command", header->command);
    wire_set_text(line, "targets", header->targets);
    wire_set_number(line, "hosts", header->host_count);
    wire_set_text(line, "action", header->request.action);
    json_t *params = header->request.params.count ? json_object() : NULL;
    for (size_t i = 0; i < header->request.params.count; i++)
        wire_set_text(params, header->request.params.items[i].name,
                      header->request.params.items[i].value);
    json_object_set_new(line, "params", params);
    json_t *where = header->request.where.count ? json_array() : NULL;
    for (char **condition = header->request.where.items; where && *condition; condition++)
        json_array_append_new(where, wire_string(*condition, strlen(*condition)));
    json_object_set_new(line, "where", where);
    wire_set_text(line, "reason", header->request.reason);
    json_object_set_new(line, "active", json_boolean(past->alive));
    json_object_set_new(line, "counts", machine_counts(counts));
    machine_print(line);
}

static void print_job(const struct past *past, const size_t counts[OUTCOME_COUNT])
{
    const struct request *request = &past->header.request;
    int64_t age_ms = clock_wall_ms() - jobid_created_ms(&past->job);
    struct buffer out = {0};
    buffer_printf(&out, "%s  %s ago  ", past->job.text,
                  units_span(age_ms < SECOND_MS ? SECOND_MS : age_ms - age_ms % SECOND_MS).text);
    wording_add_counts(&out, OUTPUT_STDOUT, counts);
    buffer_add_text(&out, past->alive ? " (under way)\n" : "\n");

    struct buffer what = {0};
    char *targets = lines_escaped(past->header.targets);
    char *reason = lines_escaped(request->reason);
    buffer_add_text(&what, "    ");
    wording_add_request(&what, request);
    buffer_printf(&what, " %s", targets);
    wording_add_conditions(&what, &request->where);
    if (*reason)
        buffer_printf(&what, " (%s)", reason);
    lines_clip(&out, what.data, console_width(OUTPUT_STDOUT));
    buffer_add_char(&out, '\n');
    console_flush(OUTPUT_STDOUT, &out);
    buffer_free(&what);
    free(reason);
    free(targets);
}

static void list_job(const struct tool *tool, const char *id)
{
    struct jobid job;
    struct past past = {0};
    struct error error;
    if (!jobid_parse(id, &job))
        return;
    if (past_load(&past, tool->config.state_dir, &job, &error)) {
        size_t counts[OUTCOME_COUNT] = {0};
        for (size_t host = 0; host < past.hosts.count; host++) {
            struct answer answer = {0};
            past_answer(&past, host, &answer);
            counts[answer.result.outcome]++;
            answer_free(&answer);
        }
        (option_given(&tool->options, FLAG_JSON) ? print_job_json : print_job)(&past, counts);
    } else {
        console_note("%s", error.text);
    }
    past_free(&past);
}

int command_jobs(struct tool *tool)
{
    struct error error;
    const struct strlist *words = &tool->options.words;
    int64_t count = JOBS_SHOWN;
    if (words->count > 1 ||
        (words->count && !units_number(words->items[0], 1, INT32_MAX, &count, &error))) {
        error_set(&error,
                  "\"jobs\" takes only a count, of 1 or more; \"rouse show JOB\" shows one");
        return tool_refuse(&error);
    }
    struct strlist ids = {0};
    history_list(tool->config.state_dir, (size_t)count, &ids);
    for (size_t i = 0; i < ids.count; i++)
        list_job(tool, ids.items[i]);
    if (!ids.count && !option_given(&tool->options, FLAG_JSON))
        console_note("no jobs yet");
    strlist_free(&ids);
    return STATUS_GOOD;
}

int command_help(struct tool *tool)
{
    const struct strlist *words = &tool->options.words;
    struct error error;
    const struct command *command =
        words->count ? command_find(command_table, words->items[0], &error) : NULL;
    if (words->count && !command)
        return tool_refuse(&error);
    help_print(OUTPUT_STDOUT, command_table, command);
    return STATUS_GOOD;
}
