#include "common/protocol/result.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/protocol/wire.h"

static const char *const cause_names[] = {"", "acl_broken", "unreviewed", "no_preview", NULL};

static const struct field resource_fields[] = {
    {"changed", FIELD(struct resource_counts, changed), FIELD_NUMBER, .required = VARIANT_ALL},
    {"failed", FIELD(struct resource_counts, failed), FIELD_NUMBER, .required = VARIANT_ALL},
    {"pending", FIELD(struct resource_counts, pending), FIELD_NUMBER, .required = VARIANT_ALL},
    {0},
};

#define MEMBER(name) #name, FIELD(struct result, name)
#define NESTED(name) #name, FIELD_NESTED(struct result, name)

const struct field result_fields[] = {
    {MEMBER(job), .type = FIELD_CHARS},
    {MEMBER(outcome), FIELD_CHOICE, .required = VARIANT_ALL, .names = outcome_names},
    {MEMBER(message), .type = FIELD_TEXT},
    {MEMBER(cause), FIELD_CHOICE, .names = cause_names},
    {MEMBER(exit_code), .type = FIELD_MAYBE_NUMBER},
    {MEMBER(duration_ms), .type = FIELD_MAYBE_NUMBER},
    {MEMBER(passes), .type = FIELD_NUMBER},
    {MEMBER(truncated), .type = FIELD_FLAG},
    {"volatile", FIELD(struct result, is_volatile), .type = FIELD_FLAG},
    {MEMBER(missing), .type = FIELD_FLAG},
    {MEMBER(pruned), .type = FIELD_FLAG},
    {MEMBER(log_begins_at), .type = FIELD_NUMBER},
    {MEMBER(retried_as), .type = FIELD_CHARS},
    {NESTED(resources), FIELD_OBJECT, .fields = resource_fields},
    {MEMBER(noop), .type = FIELD_FLAG},
    {NESTED(event_counts), FIELD_OBJECT, .fields = event_counts_fields},
    {MEMBER(events_cut), .type = FIELD_FLAG},
    {NESTED(info), FIELD_OBJECT, .fields = info_fields},
    {NESTED(hold), FIELD_OBJECT, .fields = hold_info_fields},
    {MEMBER(boot_id), .type = FIELD_TEXT},
    {MEMBER(unknown), .type = FIELD_UNKNOWN},
    {0},
};

static void cut_message(char *message)
{
    if (message)
        message[text_whole_characters(message, strnlen(message, RESULT_MESSAGE_MAX))] = '\0';
}

PRINTF_LIKE(2, 0) static void say(struct result *result, const char *format, va_list arguments)
{
    char message[RESULT_MESSAGE_MAX + 1];
    vsnprintf(message, sizeof message, format, arguments);
    cut_message(message);
    free(result->message);
    result->message = message[0] ? xstrdup(message) : NULL;
}

struct result result_saying(enum outcome outcome, const char *format, ...)
{
    struct result result = {.outcome = outcome};
    va_list arguments;
    va_start(arguments, format);
    say(&result, format, arguments);
    va_end(arguments);
    return result;
}

void result_set(struct result *result, enum outcome outcome, const char *format, ...)
{
    result->outcome = outcome;
    va_list arguments;
    va_start(arguments, format);
    say(result, format, arguments);
    va_end(arguments);
}

struct result result_read(const json_t *object)
{
    struct result result = {0};
    schema_read(result_fields, VARIANT_ALL, object, &result);
    cut_message(result.message);
    const char *outcome = wire_text(object, "outcome");
    if (!outcome_parse(outcome, &result.outcome))
        result_set(&result, OUTCOME_UNKNOWN, "the node gave the outcome \"%.40s\"",
                   outcome ? outcome : "");
    /* These belong to the line that carried it. */
    json_object_del(result.unknown, "v");
    json_object_del(result.unknown, "type");
    if (!json_object_size(result.unknown)) {
        json_decref(result.unknown);
        result.unknown = NULL;
    }
    return result;
}

struct result result_copy(const struct result *result)
{
    struct result copy = *result;
    schema_unshare(result_fields, &copy);
    return copy;
}

void result_free(struct result *result)
{
    schema_free(result_fields, result);
    *result = (struct result){0};
}
