#include "trigger/job/result.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/protocol/wire.h"

static void set_message(struct result *result, const char *text)
{
    char *old = result->message;
    size_t length = text ? strnlen(text, RESULT_MESSAGE_MAX) : 0;
    result->message = length ? xstrndup(text, text_whole_characters(text, length)) : NULL;
    free(old);
}

void result_set(struct result *result, enum outcome outcome, const char *format, ...)
{
    char text[RESULT_MESSAGE_MAX + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    result->outcome = outcome;
    set_message(result, text);
}

static void replace(json_t **member, json_t *value)
{
    json_decref(*member);
    *member = value;
}

static json_t *object_in(const json_t *line, const char *key)
{
    json_t *member = json_object_get(line, key);
    return json_is_object(member) ? json_incref(member) : NULL;
}

static json_t *resources_in(const json_t *line)
{
    static const char *const kinds[] = {"changed", "failed", "pending"};
    const json_t *given = json_object_get(line, "resources");
    json_t *counts = json_is_object(given) ? json_object() : NULL;
    for (size_t i = 0; counts && i < COUNT_OF(kinds); i++)
        wire_set_number(counts, kinds[i], wire_number(given, kinds[i], 0));
    return counts;
}

void result_from_json(struct result *result, const json_t *line)
{
    const char *name = wire_text(line, "outcome");
    if (outcome_parse(name, &result->outcome))
        set_message(result, wire_text(line, "message"));
    else
        result_set(result, OUTCOME_UNKNOWN, "the node gave the outcome \"%.40s\"",
                   name ? name : "");
    result->exit_code = wire_number(line, "exit_code", INT64_MIN);
    result->has_exit_code = result->exit_code != INT64_MIN;
    if (!result->has_exit_code)
        result->exit_code = 0;
    result->duration_ms = wire_number(line, "duration_ms", result->duration_ms);
    result->passes = wire_number(line, "passes", 0);
    result->truncated |= wire_flag(line, "truncated");
    result->is_volatile |= wire_flag(line, "volatile");
    replace(&result->resources, resources_in(line));
    replace(&result->info, object_in(line, "info"));
    replace(&result->hold, object_in(line, "hold"));
}

void result_to_json(const struct result *result, json_t *line)
{
    wire_set_text(line, "outcome", outcome_name(result->outcome));
    json_object_set_new(line, "exit_code",
                        result->has_exit_code ? json_integer(result->exit_code) : json_null());
    wire_set_number(line, "duration_ms", result->duration_ms);
    json_object_set_new(line, "truncated", json_boolean(result->truncated));
    wire_set_text(line, "message", result->message ? result->message : "");
    if (result->resources)
        json_object_set(line, "resources", result->resources);
    if (result->passes)
        wire_set_number(line, "passes", result->passes);
    if (result->is_volatile)
        json_object_set_new(line, "volatile", json_true());
}

void result_free(struct result *result)
{
    free(result->message);
    json_decref(result->resources);
    json_decref(result->info);
    json_decref(result->hold);
    for (int channel = 0; channel < CHANNEL_COUNT; channel++)
        tape_free(&result->output[channel]);
    *result = (struct result){0};
}
