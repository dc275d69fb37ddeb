#include "trigger/report/report.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/words.h"
#include "trigger/report/groups.h"
#include "trigger/report/lines.h"
#include "trigger/report/machine.h"
#include "trigger/report/progress.h"
#include "trigger/report/table.h"
#include "trigger/report/wording.h"
#include "trigger/signals.h"
#include "trigger/targets/fold.h"

#define INDENT "    "

enum form {
    FORM_FOLDED, /* at the end, with like hosts together */
    FORM_LIVE,   /* one host, as it prints */
    FORM_STREAM,
    FORM_JSON,
};

struct live {
    char *prefix;
    struct lines streams[CHANNEL_COUNT];
};

struct report {
    struct tool *tool;
    struct report_plan plan;
    enum form form;
    enum channel channel;
    const char *outdir;
    bool failed_to_save;
    bool printed; /* something that the summary should stand apart from */
    int64_t began_at_ms;
    size_t counts[OUTCOME_COUNT];
    char *waiting_for;
    struct progress *progress;
    struct live **live;   /* for each host, while it prints */
    struct strlist *rows; /* for each host, if the view is a table */
    struct groups blocks;
    struct groups causes;
};

static enum form form_for(const struct tool *tool, const struct report_plan *plan)
{
    if (option_given(&tool->options, FLAG_JSON))
        return FORM_JSON;
    if (option_given(&tool->options, FLAG_STREAM))
        return FORM_STREAM;
    bool saved = option_given(&tool->options, FLAG_OUTDIR);
    return tool->hosts.count == 1 && !plan->view && !saved ? FORM_LIVE : FORM_FOLDED;
}

struct report *report_new(struct tool *tool, const struct report_plan *plan, struct error *error)
{
    bool dry_run = option_given(&tool->options, FLAG_DRY_RUN);
    const char *outdir = dry_run ? NULL : option_text(&tool->options, FLAG_OUTDIR);
    char *inside = outdir ? xasprintf("%s/.", outdir) : NULL;
    bool usable = !outdir ||
                  (directory_make(outdir, 0777, error) &&
                   (access(inside, W_OK) == 0 || error_errno(error, "cannot write to %s", outdir)));
    free(inside);
    if (!usable)
        return NULL;
    struct report *report = xcalloc(1, sizeof *report);
    *report = (struct report){
        .tool = tool,
        .plan = *plan,
        .form = form_for(tool, plan),
        .channel = plan->off_stdout ? CHANNEL_ERR : CHANNEL_OUT,
        .outdir = outdir,
        .began_at_ms = plan->began_at_ms ? plan->began_at_ms : clock_steady_ms(),
        .live = xcalloc(tool->hosts.count, sizeof(struct live *)),
    };
    if (plan->view && plan->view->cells && report->form == FORM_FOLDED)
        report->rows = xcalloc(tool->hosts.count, sizeof *report->rows);
    if (tool->hosts.count > 1 && !plan->began_at_ms)
        report->progress = progress_new(tool->base, &tool->hosts);
    return report;
}

void report_active(struct report *report, size_t host, bool active)
{
    progress_active(report->progress, host, active);
}

void report_waiting(struct report *report, const char *message)
{
    if (report->form != FORM_LIVE || !message || !*message ||
        (report->waiting_for && strcmp(report->waiting_for, message) == 0))
        return;
    free(report->waiting_for);
    report->waiting_for = xstrdup(message);
    console_note("%s: %s", report->tool->hosts.items[0].name, message);
}

void report_paused(struct report *report, int64_t until_ms)
{
    progress_paused(report->progress, until_ms);
}

static struct live *live_for(struct report *report, size_t host)
{
    if (report->live[host])
        return report->live[host];
    bool shared = report->form == FORM_STREAM;
    struct live *live = report->live[host] = xcalloc(1, sizeof *live);
    live->prefix = shared ? xasprintf("%s: ", report->tool->hosts.items[host].name) : xstrdup("");
    for (int channel = 0; channel < CHANNEL_COUNT; channel++)
        live->streams[channel] = (struct lines){channel, live->prefix, .whole = shared};
    return live;
}

static bool is_live(const struct report *report)
{
    return report->form == FORM_LIVE || report->form == FORM_STREAM;
}

void report_output(struct report *report, size_t host, enum channel stream, const char *bytes,
                   size_t length)
{
    if (is_live(report))
        lines_add(&live_for(report, host)->streams[stream], bytes, length);
}

static void end_live(struct report *report, size_t host, const struct result *result)
{
    bool from_record = !report->live[host];
    struct live *live = live_for(report, host);
    for (int channel = 0; channel < CHANNEL_COUNT; channel++) {
        if (from_record)
            lines_add_tape(&live->streams[channel], &result->output[channel]);
        lines_end(&live->streams[channel]);
    }
    free(live->prefix);
    free(live);
    report->live[host] = NULL;
}

/* These lines name the host, the catalog's version or a time, so no two agents would ever fold. */
static void drop_puppet_routine(struct tape *tape)
{
    struct buffer text = {0};
    for (struct tape_reader reader = {.tape = tape}; tape_read(&reader);)
        buffer_add(&text, reader.piece, reader.length);
    tape_free(tape);
    for (size_t at = 0, length; at < text.length; at += length) {
        const char *line = text.data + at;
        const char *newline = memchr(line, '\n', text.length - at);
        length = newline ? (size_t)(newline - line) + 1 : text.length - at;
        if (!text_starts(line, "Info: ") && !text_starts(line, "Notice: Applied catalog in "))
            tape_add(tape, line, length);
    }
    buffer_free(&text);
}

static void apply_view(struct report *report, size_t host, struct result *result)
{
    const struct view *view = report->plan.view;
    struct strlist *row = report->rows ? &report->rows[host] : NULL;
    if (row && result->outcome != OUTCOME_UNMATCHED) {
        strlist_add(row, report->tool->hosts.items[host].name);
        if (result->info)
            view->cells(&report->tool->options, result->info, row);
        else
            strlist_add(row, outcome_name(result->outcome));
    }
    struct buffer text = {0};
    if (view->describe && result->info)
        view->describe(result->info, &text);
    /* A row has no room for it, and the summary repeats only those of hosts that failed. */
    if (row && result->info && result->message) {
        buffer_add_text(&text, text.length ? "\n" INDENT : "");
        text_escape(&text, result->message, strlen(result->message), "");
    }
    tape_add(&result->output[CHANNEL_OUT], text.data, text.length);
    buffer_free(&text);
}

static void keep_block(struct report *report, size_t host, struct result *result)
{
    bool good = outcome_kind(result->outcome) == OUTCOME_KIND_GOOD;
    if (report->plan.view)
        apply_view(report, host, result);
    if (result->resources && report->tool->hosts.count > 1)
        drop_puppet_routine(&result->output[CHANNEL_OUT]);
    if (report->rows && !result->output[CHANNEL_OUT].length)
        return;
    bool with_output = report->form == FORM_FOLDED && !(report->outdir && good);
    groups_add(&report->blocks, host, report->tool->hosts.items[host].name, result->outcome,
               wording_detail(result), with_output ? result->output : NULL);
}

void report_result(struct report *report, size_t host, struct result *result)
{
    const char *name = report->tool->hosts.items[host].name;
    struct error error;
    report->counts[result->outcome]++;
    progress_result(report->progress, host, result);
    if (report->outdir && !machine_save_output(report->outdir, name, result, &error)) {
        if (!report->failed_to_save)
            console_note("%s", error.text);
        report->failed_to_save = true;
    }
    if (report->form == FORM_JSON) {
        machine_print_result(report->plan.job, name, result);
        return;
    }
    if (outcome_kind(result->outcome) != OUTCOME_KIND_GOOD)
        groups_add(&report->causes, host, name, result->outcome, wording_cause(result), NULL);
    if (is_live(report))
        end_live(report, host, result);
    if (report->form != FORM_STREAM)
        keep_block(report, host, result);
}

static void print_table(struct report *report)
{
    struct strlist heading = {0};
    strlist_add(&heading, "HOST");
    report->plan.view->heading(&report->tool->options, &heading);
    table_print(&heading, report->rows, report->tool->hosts.count);
    strlist_free(&heading);
}

static void print_block(const struct report *report, const struct group *group)
{
    struct buffer heading = {0};
    char *names = fold_names(group->names, group->count);
    if (report->rows)
        buffer_printf(&heading, "%s: ", names);
    else
        wording_add_line(&heading, report->channel, names, group->outcome, group->detail, SIZE_MAX);
    free(names);
    console_flush(report->channel, &heading);
    for (int channel = 0; channel < CHANNEL_COUNT; channel++) {
        struct lines lines = {report->channel, .prefix = report->rows ? "" : INDENT};
        lines_add_tape(&lines, &group->output[channel]);
        lines_end(&lines);
    }
}

/* Whether a person sees the blocks and the summary together, and needs no line twice. */
static bool on_one_screen(const struct report *report)
{
    return report->channel == CHANNEL_ERR ||
           (console_is_terminal(CHANNEL_OUT) && console_is_terminal(CHANNEL_ERR));
}

static bool is_brief(const struct report *report)
{
    return report->tool->hosts.count == 1 && report->blocks.count && !report->rows;
}

static void print_blocks(struct report *report)
{
    groups_sort(&report->blocks);
    for (size_t i = 0; i < report->blocks.count; i++) {
        const struct group *group = report->blocks.items[i];
        bool silent = !group->output[CHANNEL_OUT].length && !group->output[CHANNEL_ERR].length;
        bool in_summary = outcome_kind(group->outcome) != OUTCOME_KIND_GOOD && !is_brief(report);
        if (report->rows && !i)
            console_write(report->channel, "\n", 1);
        if (silent && in_summary && on_one_screen(report))
            continue;
        print_block(report, group);
        report->printed = true;
    }
}

/* The hosts that did not succeed, and where they came from, as words for the shell. */
static void add_unsuccessful(const struct report *report, struct buffer *out)
{
    const char **names = NULL;
    size_t count = 0;
    for (size_t i = 0; i < report->causes.count; i++)
        for (size_t j = 0; j < report->causes.items[i]->count; j++)
            *ARRAY_PUSH(names, count) = report->causes.items[i]->names[j];
    char *folded = fold_names(names, count);
    const struct strlist *sources = &report->tool->options.given[FLAG_INVENTORY];
    for (size_t i = 0; i < sources->count; i++) {
        buffer_add_text(out, " -i ");
        words_quote(out, sources->items[i]);
    }
    buffer_add_char(out, ' ');
    words_quote(out, folded);
    free(folded);
    free(names);
}

static void add_advice(const struct report *report, struct buffer *out)
{
    size_t open = 0;
    size_t unsuccessful = 0;
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        if (outcome_kind(outcome) == OUTCOME_KIND_OPEN)
            open += report->counts[outcome];
        else if (outcome_kind(outcome) != OUTCOME_KIND_GOOD)
            unsuccessful += report->counts[outcome];
    }
    char *rouse = tool_command_line(report->tool);
    if (report->plan.recorded && (open || report->counts[OUTCOME_STARTED]))
        buffer_printf(out, "To follow: %s show %s --follow\n", rouse, report->plan.job->text);
    if (unsuccessful) {
        buffer_printf(out, "To retry: %s retry %s", rouse, report->plan.job->text);
        if (!report->plan.recorded)
            add_unsuccessful(report, out);
        buffer_add_char(out, '\n');
    }
    free(rouse);
}

static void print_summary(struct report *report)
{
    size_t total = report->tool->hosts.count;
    struct buffer out = {0};
    if (!is_brief(report)) {
        buffer_printf(
            &out, "%s%zu host%s in %s: ", report->printed && on_one_screen(report) ? "\n" : "",
            total, wording_plural(total), units_span(clock_steady_ms() - report->began_at_ms).text);
        wording_add_counts(&out, CHANNEL_ERR, report->counts);
        buffer_add_char(&out, '\n');
    }
    groups_sort(&report->causes);
    for (size_t i = 0; !is_brief(report) && i < report->causes.count; i++) {
        const struct group *group = report->causes.items[i];
        char *names = fold_names(group->names, group->count);
        buffer_add_text(&out, "  ");
        wording_add_line(&out, CHANNEL_ERR, names, group->outcome, group->detail, SIZE_MAX);
        free(names);
    }
    if (report->plan.repeatable)
        add_advice(report, &out);
    console_flush(CHANNEL_ERR, &out);
}

static int exit_status(const struct report *report)
{
    size_t good = 0;
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        good += outcome_kind(outcome) == OUTCOME_KIND_GOOD ? report->counts[outcome] : 0;
    if (signals_first())
        return STATUS_SIGNALLED + signals_first();
    bool all_good = good == report->tool->hosts.count && good > report->counts[OUTCOME_UNMATCHED];
    return all_good && !report->failed_to_save ? STATUS_GOOD : STATUS_NOT_GOOD;
}

int report_finish(struct report *report)
{
    progress_free(report->progress);
    report->progress = NULL;
    if (report->form == FORM_JSON) {
        machine_print_summary(report->plan.job, report->counts);
    } else {
        report->printed = report->rows || report->form == FORM_STREAM;
        if (report->rows)
            print_table(report);
        print_blocks(report);
        print_summary(report);
    }
    int status = exit_status(report);
    report_discard(report);
    return status;
}

void report_withdraw(struct report *report)
{
    if (report->form == FORM_JSON)
        machine_print_summary(report->plan.job, report->counts);
    report_discard(report);
}

void report_discard(struct report *report)
{
    progress_free(report->progress);
    for (size_t host = 0; report->rows && host < report->tool->hosts.count; host++)
        strlist_free(&report->rows[host]);
    groups_free(&report->blocks);
    groups_free(&report->causes);
    free(report->waiting_for);
    free(report->rows);
    free(report->live);
    free(report);
}
