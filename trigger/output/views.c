#include "trigger/output/views.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/protocol/jobid.h"
#include "trigger/output/lines.h"
#include "trigger/output/table.h"
#include "trigger/output/wording.h"

#define NAME_WIDTH_MAX 32
/* Of a list in a node's status. */
#define ITEMS_SHOWN_MAX 16
#define TROUBLE_WIDTH_MAX 400
#define NEXT_LINE "\n    "

/* Keeps a node's text on its line. NULL is fine. */
static void add_text(struct buffer *out, const char *text)
{
    if (text)
        text_escape(out, text, strlen(text), "");
}

static void add_clipped(struct buffer *out, const char *text, size_t width)
{
    char *escaped = lines_escaped(text);
    lines_clip(out, escaped, width);
    free(escaped);
}

static void add_list(struct buffer *out, const struct strlist *list, const char *separator)
{
    for (size_t i = 0; i < list->count; i++) {
        buffer_add_text(out, i ? separator : "");
        add_text(out, list->items[i]);
    }
}

static void take_cell(struct strlist *row, struct buffer *text)
{
    table_cell(row, text->data);
    buffer_free(text);
}

static struct span_text roughly(int64_t span_ms)
{
    static const int64_t units[] = {DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (span_ms >= units[i])
            return units_span(span_ms - span_ms % units[i]);
    return (struct span_text){"0s"};
}

static void add_days_left(struct strlist *row, int64_t expires_at)
{
    int64_t left_ms = expires_at - clock_wall_ms();
    struct buffer text = {0};
    if (expires_at && left_ms < 0)
        buffer_add_text(&text, "expired");
    else if (expires_at)
        buffer_printf(&text, "%" PRId64 "d", left_ms / DAY_MS);
    take_cell(row, &text);
}

static size_t items_shown(size_t count)
{
    return count < ITEMS_SHOWN_MAX ? count : ITEMS_SHOWN_MAX;
}

static void add_job(struct buffer *text, const struct job_info *job)
{
    add_clipped(text, job->job.text, JOBID_LENGTH);
    buffer_add_text(text, "  ");
    add_clipped(text, job->action, NAME_WIDTH_MAX);
    buffer_add_text(text, " by ");
    add_clipped(text, job->caller, NAME_WIDTH_MAX);
}

static void add_running(const struct info *info, struct buffer *text)
{
    size_t shown = items_shown(info->running_count);
    for (size_t i = 0; i < shown; i++) {
        buffer_add_text(text, text->length ? NEXT_LINE : "");
        add_job(text, &info->running[i]);
        buffer_printf(text, ", %s so far", roughly(info->running[i].age_ms.value).text);
    }
    if (info->running_count > shown)
        buffer_printf(text, NEXT_LINE "and %zu more", info->running_count - shown);
    const struct last_run_info *last = info->last_run;
    if (last && last->job.text[0] && outcome_kind(last->outcome) != OUTCOME_KIND_GOOD) {
        buffer_printf(text, "%sthe last run was job ", text->length ? NEXT_LINE : "");
        add_clipped(text, last->job.text, JOBID_LENGTH);
    }
}

static void add_queue(const struct info *info, struct buffer *text)
{
    int64_t waiting = info->waiting;
    if (waiting <= 0)
        return;
    buffer_printf(text, "%s%" PRId64 " waiting", text->length ? NEXT_LINE : "", waiting);
    size_t shown = items_shown(info->queue_count);
    for (size_t i = 0; i < shown; i++) {
        const struct job_info *job = &info->queue[i];
        buffer_add_text(text, NEXT_LINE);
        add_job(text, job);
        if (job->due_ms > 0)
            buffer_printf(text, ", due in %s", roughly(job->due_ms).text);
    }
    if (shown && waiting > (int64_t)shown)
        buffer_printf(text, NEXT_LINE "and %" PRId64 " more", waiting - (int64_t)shown);
}

static void add_trouble(const struct info *info, struct buffer *text)
{
    const struct strlist *trouble = &info->trouble;
    size_t shown = items_shown(trouble->count);
    for (size_t i = 0; i < shown; i++) {
        buffer_printf(text, "%swarning: ", text->length ? NEXT_LINE : "");
        add_clipped(text, trouble->items[i], TROUBLE_WIDTH_MAX);
    }
    if (trouble->count > shown)
        buffer_printf(text, NEXT_LINE "and %zu more", trouble->count - shown);
}

static void add_disable(const struct info *info, struct buffer *text)
{
    const struct disable_info *disable = info->disable;
    if (!disable && !info->disabled)
        return;
    buffer_printf(text, "%sdisabled", text->length ? NEXT_LINE : "");
    if (disable) {
        buffer_add_text(text, " by ");
        add_text(text, disable->caller);
        buffer_printf(text, " %s ago", roughly(disable->age_ms).text);
    }
    if (disable && disable->left_ms)
        buffer_printf(text, ", for %s more", roughly(disable->left_ms).text);
    buffer_add_text(text, ": ");
    add_text(text, disable ? disable->reason : info->disabled);
}

static void add_broker(const struct broker_info *broker, struct buffer *text)
{
    if (!broker || broker->connected)
        return;
    buffer_printf(text, "%swarning: no connection to its broker: ", text->length ? NEXT_LINE : "");
    add_clipped(text, broker->problem ? broker->problem : "it is connecting", TROUBLE_WIDTH_MAX);
}

/* What does not fit the table goes below it. */
static void status_remark(const struct view_context *context, const struct info *info,
                          struct buffer *text)
{
    const struct hold_info *hold = info->hold;
    if (hold) {
        buffer_add_text(text, "held by ");
        add_text(text, hold->caller);
        buffer_printf(text, " for %s more: ", roughly(hold->left_ms).text);
        add_text(text, hold->reason);
        buffer_add_text(text, " (job ");
        add_clipped(text, hold->job.text, JOBID_LENGTH);
        buffer_add_char(text, ')');
    }
    add_disable(info, text);
    add_running(info, text);
    add_queue(info, text);
    add_trouble(info, text);
    add_broker(info->broker, text);
    char *stale = wording_stale_crl(info, net_identity(context->net));
    if (stale)
        buffer_printf(text, "%swarning: %s", text->length ? NEXT_LINE : "", stale);
    free(stale);
}

static void status_heading(UNUSED const struct view_context *context, struct strlist *row)
{
    static const char *const names[] = {"STATE", "LAST RUN", "CERT", "CRL", "VERSION", "GROUPS"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        strlist_add(row, names[i]);
}

static void status_cells(UNUSED const struct view_context *context, const struct info *info,
                         struct strlist *row)
{
    struct buffer text = {0};
    bool only_disabled = info->state == NODE_HELD && info->disable && !info->hold;
    table_cell(row, only_disabled ? "disabled" : node_state_names[info->state]);
    const struct last_run_info *last = info->last_run;
    if (last) {
        add_text(&text, outcome_name(last->outcome));
        buffer_printf(&text, " %s ago", roughly(last->age_ms).text);
    }
    take_cell(row, &text);
    add_days_left(row, info->cert_expires_at);
    add_days_left(row, info->crl_expires_at);
    table_cell(row, info->version);
    add_list(&text, &info->groups, ",");
    take_cell(row, &text);
}

const struct view view_status = {status_remark, status_heading, status_cells};

static int compare_facts(const void *a, const void *b)
{
    return strcmp(((const struct strpair *)a)->name, ((const struct strpair *)b)->name);
}

static void list_facts(UNUSED const struct view_context *context, const struct info *info,
                       struct buffer *text)
{
    struct strmap facts = strmap_copy(&info->facts);
    size_t width = 0;
    for (size_t i = 0; i < facts.count; i++) {
        const char *name = facts.items[i].name;
        if (strlen(name) > width && strlen(name) <= NAME_WIDTH_MAX)
            width = strlen(name);
    }
    if (facts.count)
        qsort(facts.items, facts.count, sizeof *facts.items, compare_facts);
    for (size_t i = 0; i < facts.count; i++) {
        size_t length = strlen(facts.items[i].name);
        add_text(text, facts.items[i].name);
        buffer_printf(text, "%*s  ", (int)(length < width ? width - length : 0), "");
        add_text(text, facts.items[i].value);
        buffer_add_char(text, '\n');
    }
    strmap_free(&facts);
}

const struct view view_all_facts = {.describe = list_facts};

static void facts_heading(const struct view_context *context, struct strlist *row)
{
    for (size_t i = 0; i < context->facts->count; i++)
        table_cell(row, context->facts->items[i]);
}

static void facts_cells(const struct view_context *context, const struct info *info,
                        struct strlist *row)
{
    for (size_t i = 0; i < context->facts->count; i++) {
        char *name = text_lower(xstrdup(context->facts->items[i])); /* as the node spells it */
        table_cell(row, strmap_get(&info->facts, name));
        free(name);
    }
}

const struct view view_chosen_facts = {.heading = facts_heading, .cells = facts_cells};

static void describe_parameter(const struct param_info *parameter, struct buffer *text)
{
    buffer_add_text(text, "    ");
    add_text(text, parameter->name);
    buffer_add_char(text, '=');
    if (parameter->allowed.list.count)
        add_list(text, &parameter->allowed.list, "|");
    else
        add_text(text, parameter->pattern);
    if (parameter->fallback) {
        buffer_add_text(text, "  (default ");
        add_text(text, parameter->fallback);
        buffer_add_char(text, ')');
    } else if (!parameter->required) {
        buffer_add_text(text, "  (optional)");
    }
    buffer_add_char(text, '\n');
}

static void describe_action(const struct action_info *action, struct buffer *text)
{
    add_text(text, action->name);
    const char *description = action->description;
    buffer_add_text(text, description && *description ? ": " : "");
    add_text(text, description);
    buffer_add_char(text, '\n');
    for (size_t i = 0; i < action->param_count; i++)
        describe_parameter(&action->params[i], text);
    if (action->needs_reason)
        buffer_add_text(text, "    needs --reason\n");
    const char *parallel = action->parallel;
    const char *max_fail = action->max_fail;
    if (!parallel && !max_fail)
        return;
    buffer_add_text(text, parallel ? "    pace: --parallel " : "    pace:");
    add_text(text, parallel);
    buffer_add_text(text, max_fail ? " --max-fail " : "");
    add_text(text, max_fail);
    buffer_add_char(text, '\n');
}

static void list_actions(UNUSED const struct view_context *context, const struct info *info,
                         struct buffer *text)
{
    for (size_t i = 0; i < info->action_count; i++)
        describe_action(&info->actions[i], text);
    if (!info->action_count)
        buffer_add_text(text, "no action is allowed to you\n");
    if (info->also.count) {
        buffer_add_text(text, "also allowed: ");
        add_list(text, &info->also, ", ");
    }
}

const struct view view_actions = {.describe = list_actions};

static void name_caller(UNUSED const struct view_context *context, const struct info *info,
                        struct buffer *text)
{
    add_text(text, info->caller);
}

const struct view view_caller = {.describe = name_caller};
