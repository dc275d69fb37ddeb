/* The commands that need neither a sweep nor a report: list, jobs, doctor and help. */
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/protocol/wire.h"
#include "trigger/cli/help.h"
#include "trigger/commands/commands.h"
#include "trigger/doctor.h"
#include "trigger/job/past.h"
#include "trigger/job/records.h"
#include "trigger/job/request.h"
#include "trigger/report/lines.h"
#include "trigger/report/machine.h"
#include "trigger/report/wording.h"
#include "trigger/tool.h"

#define JOBS_SHOWN 20

int command_list(struct tool *tool)
{
    struct error error;
    if (!tool->hosts.count && !tool_select(tool, 0, &error))
        return tool_refuse(&error);
    struct buffer names = {0};
    for (size_t i = 0; i < tool->hosts.count; i++) {
        const struct host *host = &tool->hosts.items[i];
        if (option_given(&tool->options, FLAG_JSON))
            machine_print(json_pack("{s:s,s:s,s:s,s:i,s:s}", "type", "host", "host", host->name,
                                    "address", host_address(host), "port", host->port, "certname",
                                    host_certname(host)));
        else
            buffer_printf(&names, "%s\n", host->name);
    }
    console_flush(CHANNEL_OUT, &names);
    return STATUS_GOOD;
}

static void print_job_json(const struct past *past, const size_t counts[OUTCOME_COUNT])
{
    static const char *const from_header[] = {"job", "created_at", "command", "targets", "hosts"};
    static const char *const from_request[] = {"action", "params", "reason"};
    const json_t *request = json_object_get(past->header, "request");
    json_t *line = json_pack("{s:s}", "type", "job");
    for (size_t i = 0; i < COUNT_OF(from_header); i++)
        json_object_set(line, from_header[i], json_object_get(past->header, from_header[i]));
    for (size_t i = 0; i < COUNT_OF(from_request); i++)
        json_object_set(line, from_request[i], json_object_get(request, from_request[i]));
    json_object_set_new(line, "active", json_boolean(past->alive));
    json_object_set_new(line, "counts", machine_counts(counts));
    machine_print(line);
}

static void print_job(const struct past *past, const size_t counts[OUTCOME_COUNT])
{
    const json_t *request = json_object_get(past->header, "request");
    int64_t age_ms = clock_wall_ms() - jobid_created_ms(&past->job);
    struct buffer out = {0};
    buffer_printf(&out, "%s  %s ago  ", past->job.text,
                  units_span(age_ms < SECOND_MS ? SECOND_MS : age_ms - age_ms % SECOND_MS).text);
    wording_add_counts(&out, CHANNEL_OUT, counts);
    buffer_add_text(&out, past->alive ? " (under way)\n" : "\n");

    struct buffer what = {0};
    char *targets = lines_tame(wire_text(past->header, "targets"));
    char *reason = lines_tame(wire_text(request, "reason"));
    buffer_add_text(&what, "    ");
    request_describe(&what, request);
    buffer_printf(&what, *reason ? " %s (%s)" : " %s%s", targets, reason);
    lines_clip(&out, what.data, console_width(CHANNEL_OUT));
    buffer_add_char(&out, '\n');
    console_flush(CHANNEL_OUT, &out);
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
            struct result result = {0};
            past_result(&past, host, &result);
            counts[result.outcome]++;
            result_free(&result);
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
    if (tool->options.words.count) {
        error_set(&error, "\"jobs\" takes no arguments; \"rouse show JOB\" shows one");
        return tool_refuse(&error);
    }
    struct strlist ids = {0};
    records_list(tool->config.state_dir, JOBS_SHOWN, &ids);
    for (size_t i = 0; i < ids.count; i++)
        list_job(tool, ids.items[i]);
    if (!ids.count && !option_given(&tool->options, FLAG_JSON))
        console_note("no jobs yet");
    strlist_free(&ids);
    return STATUS_GOOD;
}

int command_doctor(struct tool *tool)
{
    struct error error;
    struct net_settings settings = {0};
    bool usable = tool->options.words.count && tool_configure(tool, &error) &&
                  tool_select(tool, 0, &error) && tool_net_settings(tool, &settings, &error);
    if (!tool->options.words.count || tool->hosts.count > 1) {
        error_set(&error, "\"doctor\" examines exactly one host");
        return tool_refuse(&error);
    }
    bool well =
        doctor_examine(tool->config.file, usable ? NULL : &error, &settings, tool->hosts.items);
    return well ? STATUS_GOOD : STATUS_NOT_GOOD;
}

int command_help(struct tool *tool)
{
    const struct strlist *words = &tool->options.words;
    struct error error;
    const struct command *command = words->count ? command_find(words->items[0], &error) : NULL;
    if (words->count && !command)
        return tool_refuse(&error);
    help_print(CHANNEL_OUT, command);
    return STATUS_GOOD;
}
