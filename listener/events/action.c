#include "listener/events/action.h"

#include <errno.h>
#include <string.h>

#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "listener/events/cfengine.h"

#define LINE_LENGTH_MAX ((size_t)1 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define CFENGINE_HEADING "# cf-agent"

struct events_file {
    struct event_list *list;
    struct cfengine_log cfengine;
    bool is_cfengine;
    size_t number; /* of the line, from 1 */
    struct buffer line;
};

/* Reading alone would take a member of the wrong type for an absent one. */
static bool check_types(const json_t *object, struct error *error)
{
    for (const struct field *field = event_fields; field->name; field++) {
        const json_t *value = json_object_get(object, field->name);
        bool is_number = field->type == FIELD_NUMBER;
        if (value && !json_is_null(value) &&
            json_typeof(value) != (is_number ? JSON_INTEGER : JSON_STRING))
            return error_set(error, "\"%s\" must be a %s", field->name,
                             is_number ? "whole number" : "string");
    }
    return true;
}

static bool check_event(const struct resource_event *event, struct error *error)
{
    if (!event->resource || !*event->resource)
        return error_set(error, "\"resource\" must be a name");
    return event->status != EVENT_UNSTATED ||
           error_set(error, "\"status\" must be changed, pending, failed or skipped");
}

static bool take_json(struct event_list *list, const char *text, struct error *error)
{
    json_t *object = wire_parse(text, strlen(text), error);
    struct resource_event event = {0};
    schema_read(event_fields, VARIANT_ALL, object, &event);
    bool ok = object && check_types(object, error) && check_event(&event, error);
    if (ok)
        list_add(list, &event);
    schema_free(event_fields, &event);
    json_decref(object);
    return ok;
}

static bool take_line(struct events_file *file, struct error *error)
{
    char *text = file->line.data;
    if (file->line.length > LINE_LENGTH_MAX)
        return error_set(error, "longer than %zu MiB", LINE_LENGTH_MAX >> 20);
    if (!file->line.length)
        return true;
    if (file->is_cfengine) {
        cfengine_add_line(&file->cfengine, text);
        return true;
    }
    if (strlen(text) != file->line.length)
        return error_set(error, "it contains NUL; write the file as UTF-8");
    text = text_trim(text + (text_starts(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
    if (file->number == 1 && text_starts(text, CFENGINE_HEADING)) {
        file->is_cfengine = true;
        file->cfengine.dry_run = text_ends(text, " --dry-run");
        return true;
    }
    return !*text || take_json(file->list, text, error);
}

static void end_line(struct events_file *file)
{
    struct error error;
    file->number++;
    if (!take_line(file, &error))
        list_note_problem(file->list, "line %zu: %.200s", file->number, error.text);
    buffer_free(&file->line);
}

static void take_bytes(struct events_file *file, const char *at, const char *end)
{
    while (at < end) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        if (file->line.length <= LINE_LENGTH_MAX)
            buffer_add(&file->line, at, (size_t)((newline ? newline : end) - at));
        if (!newline)
            return;
        end_line(file);
        at = newline + 1;
    }
}

void action_read_events(struct event_list *list, struct source source)
{
    struct events_file file = {list, .cfengine = {.list = list}};
    char chunk[16 << 10];
    ssize_t length;
    while ((length = source.read(source.context, chunk, sizeof chunk)) > 0)
        take_bytes(&file, chunk, chunk + length);
    if (length < 0)
        list_note_problem(list, "%s", strerror(errno));
    end_line(&file);
    cfengine_free(&file.cfengine);
    list->reading.flags |= READING_WHOLE;
}
