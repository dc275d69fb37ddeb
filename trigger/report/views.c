#include "trigger/report/views.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/protocol/jobid.h"
#include "common/protocol/wire.h"
#include "trigger/report/lines.h"
#include "trigger/report/table.h"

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
    char *tame = lines_tame(text);
    lines_clip(out, tame, width);
    free(tame);
}

static void add_list(struct buffer *out, const json_t *list, const char *separator)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        buffer_add_text(out, i ? separator : "");
        add_text(out, json_string_value(json_array_get(list, i)));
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

static void add_days_left(struct strlist *row, const json_t *info, const char *key)
{
    int64_t expires_at = wire_number(info, key, 0);
    int64_t left_ms = expires_at - clock_wall_ms();
    struct buffer text = {0};
    if (expires_at && left_ms < 0)
        buffer_add_text(&text, "expired");
    else if (expires_at)
        buffer_printf(&text, "%" PRId64 "d", left_ms / DAY_MS);
    take_cell(row, &text);
}

static size_t items_shown(const json_t *list)
{
    return json_array_size(list) < ITEMS_SHOWN_MAX ? json_array_size(list) : ITEMS_SHOWN_MAX;
}

static void add_queue(const json_t *info, struct buffer *text)
{
    const json_t *queue = json_object_get(info, "queue");
    int64_t waiting = wire_number(info, "waiting", 0);
    if (waiting <= 0)
        return;
    buffer_printf(text, "%s%" PRId64 " waiting", text->length ? "; " : "", waiting);
    size_t shown = items_shown(queue);
    for (size_t i = 0; i < shown; i++) {
        const json_t *job = json_array_get(queue, i);
        int64_t due_ms = wire_number(job, "due_ms", 0);
        buffer_add_text(text, NEXT_LINE);
        add_clipped(text, wire_text(job, "job"), JOBID_LENGTH);
        buffer_add_text(text, "  ");
        add_clipped(text, wire_text(job, "action"), NAME_WIDTH_MAX);
        buffer_add_text(text, " by ");
        add_clipped(text, wire_text(job, "caller"), NAME_WIDTH_MAX);
        if (due_ms > 0)
            buffer_printf(text, ", due in %s", roughly(due_ms).text);
    }
    if (shown && waiting > (int64_t)shown)
        buffer_printf(text, NEXT_LINE "and %" PRId64 " more", waiting - (int64_t)shown);
}

static void add_trouble(const json_t *info, struct buffer *text)
{
    const json_t *trouble = json_object_get(info, "trouble");
    size_t shown = items_shown(trouble);
    for (size_t i = 0; i < shown; i++) {
        buffer_printf(text, "%swarning: ", text->length ? NEXT_LINE : "");
        add_clipped(text, json_string_value(json_array_get(trouble, i)), TROUBLE_WIDTH_MAX);
    }
    if (json_array_size(trouble) > shown)
        buffer_printf(text, NEXT_LINE "and %zu more", json_array_size(trouble) - shown);
}

/* What does not fit the table goes below it. */
static void status_remark(json_t *info, struct buffer *text)
{
    const json_t *hold = json_object_get(info, "hold");
    const json_t *running = json_array_get(json_object_get(info, "running"), 0);
    if (hold) {
        buffer_add_text(text, "held by ");
        add_text(text, wire_text(hold, "caller"));
        buffer_printf(text, " for %s more: ", roughly(wire_number(hold, "left_ms", 0)).text);
        add_text(text, wire_text(hold, "reason"));
    } else if (wire_text(info, "disabled")) {
        buffer_add_text(text, "disabled: ");
        add_text(text, wire_text(info, "disabled"));
    } else if (running) {
        add_text(text, wire_text(running, "action"));
        buffer_add_text(text, " by ");
        add_text(text, wire_text(running, "caller"));
        buffer_printf(text, ", %s so far", roughly(wire_number(running, "age_ms", 0)).text);
    }
    add_queue(info, text);
    add_trouble(info, text);
}

static void status_heading(UNUSED const struct options *options, struct strlist *row)
{
    static const char *const names[] = {"STATE", "LAST RUN", "CERT", "CRL", "VERSION", "GROUPS"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        strlist_add(row, names[i]);
}

static void status_cells(UNUSED const struct options *options, json_t *info, struct strlist *row)
{
    struct buffer text = {0};
    table_cell(row, wire_text(info, "state"));
    const json_t *last = json_object_get(info, "last_run");
    if (last) {
        add_text(&text, wire_text(last, "outcome"));
        buffer_printf(&text, " %s ago", roughly(wire_number(last, "age_ms", 0)).text);
    }
    take_cell(row, &text);
    add_days_left(row, info, "cert_expires_at");
    add_days_left(row, info, "crl_expires_at");
    table_cell(row, wire_text(info, "version"));
    add_list(&text, json_object_get(info, "groups"), ",");
    take_cell(row, &text);
}

const struct view view_status = {status_remark, status_heading, status_cells};

static void list_facts(json_t *info, struct buffer *text)
{
    json_t *facts = json_object_get(info, "facts");
    struct strlist names = {0};
    size_t width = 0;
    const char *name;
    json_t *value;
    json_object_foreach (facts, name, value) {
        strlist_add(&names, name);
        if (strlen(name) > width && strlen(name) <= NAME_WIDTH_MAX)
            width = strlen(name);
    }
    strlist_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        size_t length = strlen(names.items[i]);
        add_text(text, names.items[i]);
        buffer_printf(text, "%*s  ", (int)(length < width ? width - length : 0), "");
        add_text(text, wire_text(facts, names.items[i]));
        buffer_add_char(text, '\n');
    }
    strlist_free(&names);
}

const struct view view_all_facts = {.describe = list_facts};

static void facts_heading(const struct options *options, struct strlist *row)
{
    const struct strlist *names = &options->given[FLAG_FACT];
    for (size_t i = 0; i < names->count; i++)
        table_cell(row, names->items[i]);
}

static void facts_cells(const struct options *options, json_t *info, struct strlist *row)
{
    const struct strlist *names = &options->given[FLAG_FACT];
    for (size_t i = 0; i < names->count; i++) {
        char *name = text_lower(xstrdup(names->items[i])); /* as the node spells it */
        table_cell(row, wire_text(json_object_get(info, "facts"), name));
        free(name);
    }
}

const struct view view_chosen_facts = {.heading = facts_heading, .cells = facts_cells};

static void describe_parameter(const json_t *parameter, struct buffer *text)
{
    const json_t *allowed = json_object_get(parameter, "allowed");
    buffer_add_text(text, "    ");
    add_text(text, wire_text(parameter, "name"));
    buffer_add_char(text, '=');
    if (allowed)
        add_list(text, allowed, "|");
    else
        add_text(text, wire_text(parameter, "pattern"));
    if (wire_text(parameter, "default")) {
        buffer_add_text(text, "  (default ");
        add_text(text, wire_text(parameter, "default"));
        buffer_add_char(text, ')');
    } else if (!wire_flag(parameter, "required")) {
        buffer_add_text(text, "  (optional)");
    }
    buffer_add_char(text, '\n');
}

static void describe_action(const json_t *action, struct buffer *text)
{
    add_text(text, wire_text(action, "name"));
    const char *description = wire_text(action, "description");
    buffer_add_text(text, description && *description ? ": " : "");
    add_text(text, description);
    buffer_add_char(text, '\n');
    const json_t *parameters = json_object_get(action, "params");
    for (size_t i = 0; i < json_array_size(parameters); i++)
        describe_parameter(json_array_get(parameters, i), text);
    if (wire_flag(action, "needs_reason"))
        buffer_add_text(text, "    needs --reason\n");
    const char *parallel = wire_text(action, "parallel");
    const char *max_fail = wire_text(action, "max_fail");
    if (!parallel && !max_fail)
        return;
    buffer_add_text(text, parallel ? "    pace: --parallel " : "    pace:");
    add_text(text, parallel);
    buffer_add_text(text, max_fail ? " --max-fail " : "");
    add_text(text, max_fail);
    buffer_add_char(text, '\n');
}

static void list_actions(json_t *info, struct buffer *text)
{
    const json_t *actions = json_object_get(info, "actions");
    for (size_t i = 0; i < json_array_size(actions); i++)
        describe_action(json_array_get(actions, i), text);
    if (!json_array_size(actions))
        buffer_add_text(text, "no action is allowed to you\n");
    const json_t *also = json_object_get(info, "also");
    if (json_array_size(also)) {
        buffer_add_text(text, "also allowed: ");
        add_list(text, also, ", ");
    }
}

const struct view view_actions = {.describe = list_actions};

static void name_caller(json_t *info, struct buffer *text)
{
    add_text(text, wire_text(info, "caller"));
}

const struct view view_caller = {.describe = name_caller};
