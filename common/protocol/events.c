#include "common/protocol/events.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/units.h"
#include "common/protocol/wire.h"

#define CUT_MARK "... [cut]"
#define NUMBER_LENGTH_MAX 10

const char *const event_status_names[] = {"", "changed", "pending", "failed", "skipped", NULL};

#define MEMBER(name) #name, FIELD(struct resource_event, name)
const struct field event_fields[] = {
    {MEMBER(resource), .type = FIELD_TEXT},
    {MEMBER(property), .type = FIELD_TEXT},
    {MEMBER(status), FIELD_CHOICE, .names = event_status_names},
    {MEMBER(message), .type = FIELD_TEXT},
    {MEMBER(diff), .type = FIELD_TEXT},
    {MEMBER(file), .type = FIELD_TEXT},
    {MEMBER(line), .type = FIELD_NUMBER},
    {0},
};

#define COUNT(name) #name, FIELD(struct event_counts, name), FIELD_NUMBER, .required = VARIANT_ALL
const struct field event_counts_fields[] = {
    {COUNT(changed)},
    {COUNT(pending)},
    {COUNT(failed)},
    {COUNT(skipped)},
    {COUNT(restarts)},
    {COUNT(pending_restarts)},
    {0},
};

bool event_is_whole(const struct resource_event *event)
{
    return event->resource && *event->resource && event->status != EVENT_UNSTATED;
}

bool event_is_refresh(const struct resource_event *event)
{
    return event->property && strcmp(event->property, EVENT_REFRESH) == 0;
}

void event_count(struct event_counts *counts, const struct resource_event *event)
{
    bool refresh = event_is_refresh(event);
    counts->changed += event->status == EVENT_CHANGED && !refresh;
    counts->pending += event->status == EVENT_PENDING && !refresh;
    counts->failed += event->status == EVENT_FAILED;
    counts->skipped += event->status == EVENT_SKIPPED;
    counts->restarts += event->status == EVENT_CHANGED && refresh;
    counts->pending_restarts += event->status == EVENT_PENDING && refresh;
}

static void add_count(int64_t *sum, int64_t more)
{
    if (more > 0)
        *sum = more < WIRE_NUMBER_MAX - *sum ? *sum + more : WIRE_NUMBER_MAX;
}

void event_counts_add(struct event_counts *sum, const struct event_counts *more)
{
    add_count(&sum->changed, more->changed);
    add_count(&sum->pending, more->pending);
    add_count(&sum->failed, more->failed);
    add_count(&sum->skipped, more->skipped);
    add_count(&sum->restarts, more->restarts);
    add_count(&sum->pending_restarts, more->pending_restarts);
}

static void pack_text(struct buffer *out, const char *text, size_t most)
{
    size_t length = text ? strnlen(text, most + 1) : 0;
    if (length <= most) {
        buffer_add(out, text, length);
    } else {
        buffer_add(out, text, text_whole_characters(text, most - strlen(CUT_MARK)));
        buffer_add_text(out, CUT_MARK);
    }
    buffer_add_char(out, '\0');
}

void event_pack(struct buffer *out, const struct resource_event *event)
{
    int64_t line = event->line > 0 && event->line <= INT32_MAX ? event->line : 0;
    buffer_printf(out, "%d%c%" PRId64 "%c", (int)event->status, '\0', line, '\0');
    pack_text(out, event->resource, EVENT_NAME_MAX);
    pack_text(out, event->property, EVENT_NAME_MAX);
    pack_text(out, event->file, EVENT_NAME_MAX);
    pack_text(out, event->message, EVENT_MESSAGE_MAX);
    pack_text(out, event->diff, EVENT_DIFF_MAX);
}

static bool unpack_text(const struct buffer *packed, size_t *offset, size_t most, char **text)
{
    if (*offset >= packed->length)
        return false;
    char *start = packed->data + *offset;
    size_t length = strnlen(start, packed->length - *offset);
    *text = length ? start : NULL;
    *offset += length + 1;
    return length <= most && *offset <= packed->length;
}

static bool unpack_number(const struct buffer *packed, size_t *offset, int64_t most,
                          int64_t *number)
{
    char *text;
    struct error ignored;
    return unpack_text(packed, offset, NUMBER_LENGTH_MAX, &text) && text &&
           units_number(text, 0, most, number, &ignored);
}

bool event_unpack(const struct buffer *packed, size_t *offset, struct resource_event *event)
{
    size_t at = *offset;
    int64_t status;
    if (!unpack_number(packed, &at, EVENT_SKIPPED, &status) ||
        !unpack_number(packed, &at, INT32_MAX, &event->line) ||
        !unpack_text(packed, &at, EVENT_NAME_MAX, &event->resource) ||
        !unpack_text(packed, &at, EVENT_NAME_MAX, &event->property) ||
        !unpack_text(packed, &at, EVENT_NAME_MAX, &event->file) ||
        !unpack_text(packed, &at, EVENT_MESSAGE_MAX, &event->message) ||
        !unpack_text(packed, &at, EVENT_DIFF_MAX, &event->diff))
        return false;
    event->status = (enum event_status)status;
    if (!event_is_whole(event))
        return false;
    *offset = at;
    return true;
}

bool events_pack_json(struct buffer *out, const json_t *list)
{
    bool all_whole = json_is_array(list);
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct resource_event event = {0};
        schema_read(event_fields, VARIANT_ALL, json_array_get(list, i), &event);
        if (event_is_whole(&event))
            event_pack(out, &event);
        else
            all_whole = false;
        schema_free(event_fields, &event);
    }
    return all_whole;
}

json_t *event_to_json(const struct resource_event *event)
{
    json_t *object = json_object();
    schema_write(event_fields, VARIANT_ALL, event, object);
    return object;
}
