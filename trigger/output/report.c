#include "trigger/output/report.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/base/words.h"
#include "trigger/output/buckets.h"
#include "trigger/output/change_view.h"
#include "trigger/output/digest.h"
#include "trigger/output/event_text.h"
#include "trigger/output/lines.h"
#include "trigger/output/machine.h"
#include "trigger/output/progress.h"
#include "trigger/output/table.h"
#include "trigger/output/wording.h"
#include "trigger/process/signals.h"
#include "trigger/process/status.h"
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
    struct lines streams[OUTPUT_STREAM_COUNT];
};

struct report {
    const struct fleet *fleet;
    struct report_style style;
    struct report_plan plan;
    struct view_context view_context;
    enum form form;
    enum output_stream stream;
    bool failed_to_save;
    bool resumable;
    bool printed; /* something that the summary should stand apart from */
    int64_t began_at_ms;
    size_t counts[OUTCOME_COUNT];
    char *waiting_for;
    struct progress_bar *progress;
    struct live **live;   /* for each host, while it prints */
    struct strlist *rows; /* for each host, if the view is a table */
    struct buckets blocks;
    struct buckets causes;
    struct changes changes;
    struct event_counts totals;
    bool has_drift;
    bool has_unreviewed;
    size_t without_preview;
    bool can_be_applied; /* a preview found something */
    struct report_files files;
};

static enum form form_for(const struct fleet *fleet, const struct report_style *style,
                          const struct report_plan *plan)
{
    if (style->json)
        return FORM_JSON;
    if (style->stream)
        return FORM_STREAM;
    return fleet->hosts.count == 1 && !plan->view && !style->outdir ? FORM_LIVE : FORM_FOLDED;
}

struct report *report_new(const struct fleet *fleet, const struct report_style *style,
                          const struct report_plan *plan, struct error *error)
{
    const char *outdir = style->outdir;
    char *inside = outdir ? xasprintf("%s/.", outdir) : NULL;
    bool usable = !outdir ||
                  (directory_make(outdir, 0777, error) &&
                   (access(inside, W_OK) == 0 || error_errno(error, "cannot write to %s", outdir)));
    free(inside);
    struct report_files files = {0};
    if (!usable || !report_files_open(&files, &style->files, fleet->hosts.count, error)) {
        report_files_free(&files);
        return NULL;
    }
    struct report *report = xcalloc(1, sizeof *report);
    *report = (struct report){
        .fleet = fleet,
        .style = *style,
        .plan = *plan,
        .view_context = {&report->style.facts, fleet->net},
        .form = form_for(fleet, style, plan),
        .stream = plan->off_stdout ? OUTPUT_STDERR : OUTPUT_STDOUT,
        .began_at_ms = plan->began_at_ms ? plan->began_at_ms : clock_steady_ms(),
        .live = xcalloc(fleet->hosts.count, sizeof(struct live *)),
        .changes = {.hosts = &fleet->hosts},
        .files = files,
    };
    if (plan->view && plan->view->cells && report->form == FORM_FOLDED)
        report->rows = xcalloc(fleet->hosts.count, sizeof *report->rows);
    if (fleet->hosts.count > 1 && !plan->began_at_ms && !plan->detached)
        report->progress = progress_new(fleet->base, &fleet->hosts);
    return report;
}

void report_started(const struct report *report, bool waits)
{
    const char *id = report->plan.job->text;
    size_t total = report->fleet->hosts.count;
    bool json = report->form == FORM_JSON;
    if (!report->plan.detached) {
        /* Scripts count on --json keeping stderr quiet, and each of its lines has the id. */
        if (waits && (!json || console_is_terminal(OUTPUT_STDERR)))
            console_note("job %s on %zu host%s", id, total, wording_plural(total));
        return;
    }
    struct buffer line = {0};
    if (json)
        machine_print_summary(report->plan.job, report->counts);
    else
        buffer_printf(&line, "%s\n", id);
    console_flush(OUTPUT_STDOUT, &line);
    console_note("to follow it: %s show %s --follow", report->style.invocation, id);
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
    console_note("%s: %s", report->fleet->hosts.items[0].name, message);
}

void report_paused(struct report *report, int64_t until_ms)
{
    progress_paused(report->progress, until_ms);
}

void report_interrupted(const struct report *report, size_t active)
{
    const char *rouse = report->style.invocation;
    console_note("starting no more hosts, and waiting for the %zu under way", active);
    console_note("Ctrl-C again leaves them running");
    console_note("to follow them: %s show %s --follow", rouse, report->plan.job->text);
    console_note("to stop them:   %s cancel %s", rouse, report->plan.job->text);
}

bool report_confirm(struct report *report, size_t next)
{
    struct buffer counts = {0};
    progress_hide(report->progress);
    wording_add_counts(&counts, OUTPUT_STDERR, report->counts);
    char *question = xasprintf("So far: %s\nGo on with %zu more host%s?", buffer_text(&counts),
                               next, wording_plural(next));
    bool agreed = console_confirm(question);
    free(question);
    buffer_free(&counts);
    return agreed;
}

void report_resumable(struct report *report)
{
    report->resumable = true;
}

static struct live *live_for(struct report *report, size_t host)
{
    if (report->live[host])
        return report->live[host];
    bool shared = report->form == FORM_STREAM;
    struct live *live = report->live[host] = xcalloc(1, sizeof *live);
    live->prefix = shared ? xasprintf("%s: ", report->fleet->hosts.items[host].name) : xstrdup("");
    for (int stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        live->streams[stream] = (struct lines){stream, live->prefix, .whole = shared};
    return live;
}

static bool is_live(const struct report *report)
{
    return report->form == FORM_LIVE || report->form == FORM_STREAM;
}

void report_output(struct report *report, size_t host, enum output_stream stream, const char *bytes,
                   size_t length)
{
    if (is_live(report))
        lines_add(&live_for(report, host)->streams[stream], bytes, length);
}

static void end_live(struct report *report, size_t host, const struct answer *answer)
{
    bool from_record = !report->live[host];
    struct live *live = live_for(report, host);
    for (int stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        if (from_record)
            lines_add_spool(&live->streams[stream], &answer->output[stream]);
        lines_end(&live->streams[stream]);
    }
    free(live->prefix);
    free(live);
    report->live[host] = NULL;
}

/* These lines name the host, the catalog's version or a time, so no two agents would ever fold. */
static void drop_puppet_routine(struct spool *spool)
{
    struct buffer text = spool_contents(spool);
    spool_free(spool);
    for (size_t at = 0, length; at < text.length; at += length) {
        const char *line = text.data + at;
        const char *newline = memchr(line, '\n', text.length - at);
        length = newline ? (size_t)(newline - line) + 1 : text.length - at;
        if (!text_starts(line, "Info: ") && !text_starts(line, "Notice: Applied catalog in "))
            spool_add(spool, line, length);
    }
    buffer_free(&text);
}

static void apply_view(struct report *report, size_t host, struct answer *answer)
{
    const struct view *view = report->plan.view;
    struct strlist *row = report->rows ? &report->rows[host] : NULL;
    if (row && answer->result.outcome != OUTCOME_UNMATCHED) {
        strlist_add(row, report->fleet->hosts.items[host].name);
        if (answer->result.info)
            view->cells(&report->view_context, answer->result.info, row);
        else
            strlist_add(row, outcome_name(answer->result.outcome));
    }
    struct buffer text = {0};
    if (view->describe && answer->result.info)
        view->describe(&report->view_context, answer->result.info, &text);
    /* A row has no room for it, and the summary repeats only those of hosts that failed. */
    if (row && answer->result.info && answer->result.message) {
        buffer_add_text(&text, text.length ? "\n" INDENT : "");
        text_escape(&text, answer->result.message, strlen(answer->result.message), "");
    }
    spool_add(&answer->output[OUTPUT_STDOUT], text.data, text.length);
    buffer_free(&text);
}

static bool shows_by_resource(const struct report *report)
{
    return (report->form == FORM_FOLDED || report->form == FORM_LIVE) && !report->style.by_host &&
           !report->style.outdir;
}

static void keep_events(struct report *report, size_t host, const struct answer *answer)
{
    const struct result *result = &answer->result;
    if (shows_by_resource(report) || report->files.count)
        changes_add(&report->changes, host, answer);
    report_files_add(&report->files, &report->fleet->hosts, host, answer);
    report->has_drift |= answer_has_drift(answer);
    report->has_unreviewed |= result->cause == CAUSE_UNREVIEWED;
    report->without_preview += result->cause == CAUSE_NO_PREVIEW;
    if (!result->event_counts)
        return;
    event_counts_add(&report->totals, result->event_counts);
    report->can_be_applied |= result->noop && outcome_kind(result->outcome) == OUTCOME_KIND_GOOD &&
                              result->event_counts->pending;
}

static void keep_block(struct report *report, size_t host, struct answer *answer)
{
    bool good = outcome_kind(answer->result.outcome) == OUTCOME_KIND_GOOD;
    if (report->plan.view)
        apply_view(report, host, answer);
    if (answer->result.resources && report->fleet->hosts.count > 1)
        drop_puppet_routine(&answer->output[OUTPUT_STDOUT]);
    if (report->rows && !answer->output[OUTPUT_STDOUT].length)
        return;
    bool with_output = report->form == FORM_FOLDED && !(report->style.outdir && good) &&
                       !(shows_by_resource(report) && answer_is_told_by_events(answer));
    buckets_add(&report->blocks, host, report->fleet->hosts.items[host].name,
                answer->result.outcome, wording_detail(answer),
                with_output ? answer->output : NULL);
}

void report_answer(struct report *report, size_t host, struct answer *answer)
{
    const char *name = report->fleet->hosts.items[host].name;
    struct error error;
    report->counts[answer->result.outcome]++;
    progress_answer(report->progress, host, answer);
    if (report->style.outdir && !machine_save_output(report->style.outdir, name, answer, &error)) {
        if (!report->failed_to_save)
            console_note("%s", error.text);
        report->failed_to_save = true;
    }
    keep_events(report, host, answer);
    if (report->form == FORM_JSON) {
        machine_print_result(report->plan.job, name, answer);
        return;
    }
    if (outcome_kind(answer->result.outcome) != OUTCOME_KIND_GOOD)
        buckets_add(&report->causes, host, name, answer->result.outcome,
                    wording_cause(answer, &report->fleet->hosts, host), NULL);
    if (is_live(report))
        end_live(report, host, answer);
    if (report->form != FORM_STREAM)
        keep_block(report, host, answer);
}

static void print_table(struct report *report)
{
    struct strlist heading = {0};
    strlist_add(&heading, "HOST");
    report->plan.view->heading(&report->view_context, &heading);
    table_print(&heading, report->rows, report->fleet->hosts.count);
    strlist_free(&heading);
}

static void print_block(const struct report *report, const struct bucket *bucket)
{
    struct buffer heading = {0};
    char *names = fold_names(bucket->names, bucket->count);
    if (report->rows)
        buffer_printf(&heading, "%s: ", names);
    else
        wording_add_line(&heading, report->stream, names, bucket->outcome, bucket->detail,
                         SIZE_MAX);
    free(names);
    console_flush(report->stream, &heading);
    for (int stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        struct lines lines = {report->stream, .prefix = report->rows ? "" : INDENT};
        lines_add_spool(&lines, &bucket->output[stream]);
        lines_end(&lines);
    }
}

/* Whether a person sees the blocks and the summary together, and needs no line twice. */
static bool on_one_screen(const struct report *report)
{
    return report->stream == OUTPUT_STDERR ||
           (console_is_terminal(OUTPUT_STDOUT) && console_is_terminal(OUTPUT_STDERR));
}

static bool is_brief(const struct report *report)
{
    return report->fleet->hosts.count == 1 && report->blocks.count && !report->rows;
}

static void print_blocks(struct report *report)
{
    for (size_t i = 0; i < report->blocks.count; i++) {
        const struct bucket *bucket = report->blocks.items[i];
        bool silent =
            !bucket->output[OUTPUT_STDOUT].length && !bucket->output[OUTPUT_STDERR].length;
        bool in_summary = outcome_kind(bucket->outcome) != OUTCOME_KIND_GOOD && !is_brief(report);
        if (report->rows && !i)
            console_write(report->stream, "\n", 1);
        if (silent && in_summary && on_one_screen(report))
            continue;
        print_block(report, bucket);
        report->printed = true;
    }
}

/* The hosts' outcomes, then the view by resource. A lone host's outcome is its summary, so last. */
static void print_results(struct report *report)
{
    const struct changes *changes = &report->changes;
    buckets_sort(&report->blocks);
    if (!shows_by_resource(report) || !changes->block_count) {
        print_blocks(report);
        return;
    }
    if (report->form == FORM_LIVE)
        console_write(report->stream, "\n", 1);
    else
        print_blocks(report);
    if (report->printed)
        console_write(report->stream, "\n", 1);
    change_view_print(changes, report->stream);
    if (changes->left_out)
        console_note("%zu more events are not shown; --json has them all", changes->left_out);
    if (report->form == FORM_LIVE)
        print_blocks(report);
    report->printed = true;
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
    const struct strlist *sources = &report->style.inventories;
    for (size_t i = 0; i < sources->count; i++) {
        buffer_add_text(out, " -i ");
        words_quote(out, sources->items[i]);
    }
    buffer_add_char(out, ' ');
    words_quote(out, folded);
    free(folded);
    free(names);
}

static size_t count_kind(const struct report *report, enum outcome_kind kind)
{
    size_t count = 0;
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        count += outcome_kind(outcome) == kind ? report->counts[outcome] : 0;
    return count;
}

static bool retry_could_help(const struct report *report)
{
    const size_t *counts = report->counts;
    /* These would get the same answer again, or were meant to stop. */
    size_t in_vain = counts[OUTCOME_DENIED] + counts[OUTCOME_INVALID] + counts[OUTCOME_UNTRUSTED] +
                     counts[OUTCOME_CANCELLED];
    size_t unsuccessful = count_kind(report, OUTCOME_KIND_FAILED) +
                          count_kind(report, OUTCOME_KIND_NOT_RUN) +
                          (report->plan.idempotent ? count_kind(report, OUTCOME_KIND_OPEN) : 0);
    /* What such a host has stopped, it would stop again. */
    in_vain += in_vain || report->resumable ? counts[OUTCOME_SKIPPED] : report->without_preview;
    return unsuccessful > in_vain;
}

static void add_advice(const struct report *report, struct buffer *out)
{
    const char *rouse = report->style.invocation;
    size_t open = count_kind(report, OUTCOME_KIND_OPEN);
    if (report->plan.recorded && !report->plan.idempotent &&
        (open || report->counts[OUTCOME_STARTED]))
        buffer_printf(out, "To follow: %s show %s --follow\n", rouse, report->plan.job->text);
    if (report->resumable && report->counts[OUTCOME_SKIPPED] > report->without_preview &&
        !report->has_unreviewed)
        buffer_printf(out, "To resume: %s resume %s\n", rouse, report->plan.job->text);
    if (report->plan.recorded && report->can_be_applied)
        buffer_printf(out, "To apply: %s apply %s\n", rouse, report->plan.job->text);
    if (report->without_preview && !report->has_unreviewed)
        buffer_add_text(out, "Where the preview is of no use, make a new one, and apply that.\n");
    if (report->has_unreviewed) {
        buffer_add_text(out, "The preview is out of date: make a new one, and apply that.\n");
    } else if (retry_could_help(report)) {
        buffer_printf(out, "To retry: %s retry %s", rouse, report->plan.job->text);
        if (!report->plan.recorded)
            add_unsuccessful(report, out);
        buffer_add_char(out, '\n');
    }
}

static void print_summary(struct report *report)
{
    size_t total = report->fleet->hosts.count;
    struct buffer out = {0};
    if (!is_brief(report)) {
        buffer_printf(
            &out, "%s%zu host%s in %s: ", report->printed && on_one_screen(report) ? "\n" : "",
            total, wording_plural(total), units_span(clock_steady_ms() - report->began_at_ms).text);
        wording_add_counts(&out, OUTPUT_STDERR, report->counts);
        buffer_add_char(&out, '\n');
    }
    buckets_sort(&report->causes);
    for (size_t i = 0; !is_brief(report) && i < report->causes.count; i++) {
        const struct bucket *bucket = report->causes.items[i];
        char *names = fold_names(bucket->names, bucket->count);
        buffer_add_text(&out, "  ");
        wording_add_line(&out, OUTPUT_STDERR, names, bucket->outcome, bucket->detail, SIZE_MAX);
        free(names);
    }
    size_t length = out.length;
    event_text_add_counts(&out, &report->totals);
    buffer_add_text(&out, out.length > length ? "\n" : "");
    if (report->plan.repeatable)
        add_advice(report, &out);
    console_flush(OUTPUT_STDERR, &out);
}

static int exit_status(const struct report *report)
{
    size_t good = count_kind(report, OUTCOME_KIND_GOOD);
    size_t down = report->counts[OUTCOME_UNREACHABLE];
    size_t excused = down <= report->plan.allowed_down ? down : 0;
    if (signals_first())
        return STATUS_SIGNALLED + signals_first();
    bool all_good = good + excused == report->fleet->hosts.count &&
                    (!report->fleet->hosts.count || good > report->counts[OUTCOME_UNMATCHED]);
    if (!all_good || report->failed_to_save)
        return STATUS_NOT_GOOD;
    return report->style.detailed_exit && report->has_drift ? STATUS_DRIFT : STATUS_GOOD;
}

static void write_files(struct report *report)
{
    struct error error;
    struct digest digest = {
        .job = report->plan.job,
        .hosts = &report->fleet->hosts,
        .counts = report->counts,
        .totals = &report->totals,
        .changes = &report->changes,
        .duration_ms = clock_steady_ms() - report->began_at_ms,
    };
    if (report_files_write(&report->files, digest, &error))
        return;
    console_note("%s", error.text);
    report->failed_to_save = true;
}

int report_finish(struct report *report)
{
    progress_free(report->progress);
    report->progress = NULL;
    changes_arrange(&report->changes);
    write_files(report);
    if (report->form == FORM_JSON) {
        machine_print_summary(report->plan.job, report->counts);
    } else if (report->fleet->hosts.count) {
        report->printed = report->rows || report->form == FORM_STREAM;
        if (report->rows)
            print_table(report);
        print_results(report);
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
    for (size_t host = 0; report->rows && host < report->fleet->hosts.count; host++)
        strlist_free(&report->rows[host]);
    buckets_free(&report->blocks);
    buckets_free(&report->causes);
    changes_free(&report->changes);
    report_files_free(&report->files);
    free(report->waiting_for);
    free(report->rows);
    free(report->live);
    free(report);
}
