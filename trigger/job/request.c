#include "trigger/job/request.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/words.h"
#include "common/protocol/wire.h"

/* Room for the members that are added to a request as it is sent and resent. */
#define LATER_MEMBERS_MAX 256
#define CONDITIONS_MAX 16

void request_set_list(json_t *request, const char *key, const struct strlist *list)
{
    if (!list->count)
        return;
    json_t *items = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(items, wire_string(list->items[i], strlen(list->items[i])));
    json_object_set_new(request, key, items);
}

json_t *request_new(const char *operation, const struct options *options)
{
    json_t *request = json_pack("{s:i,s:s}", "v", WIRE_VERSION, "op", operation);
    wire_set_text(request, "reason", option_text(options, FLAG_REASON));
    request_set_list(request, "where", &options->given[FLAG_WHERE]);
    if (option_given(options, FLAG_DRY_RUN))
        json_object_set_new(request, "dry_run", json_true());
    return request;
}

bool request_is_parameter(const char *word)
{
    size_t name = strspn(word, TEXT_ALNUM "_-.");
    return name && word[name] == '=';
}

static json_t *parameters_of(json_t *request)
{
    if (!json_object_get(request, "params"))
        json_object_set_new(request, "params", json_object());
    return json_object_get(request, "params");
}

bool request_add_parameter(json_t *request, const char *word, struct error *error)
{
    char *name = xstrndup(word, strcspn(word, "="));
    const char *value = word + strlen(name) + 1;
    size_t length = strlen(value);
    bool ok = false;
    if (json_object_get(parameters_of(request), name))
        error_set(error, "the parameter %s is given twice", name);
    else if (length > WIRE_VALUE_MAX)
        error_set(error, "the parameter %s is longer than %d bytes", name, WIRE_VALUE_MAX);
    else if (!text_is_utf8(value, length))
        error_set(error, "the parameter %s is not UTF-8 text", name);
    else
        ok = json_object_set_new(parameters_of(request), name, json_string(value)) == 0;
    free(name);
    return ok;
}

void request_add_puppet_flags(json_t *request, const struct options *options)
{
    static const struct {
        enum flag flag;
        const char *parameter;
    } flags[] = {
        {FLAG_NOOP, "noop"},
        {FLAG_TAG, "tag"},
        {FLAG_SKIP_TAG, "skip_tag"},
        {FLAG_ENVIRONMENT, "environment"},
        {FLAG_IGNORESCHEDULES, "ignoreschedules"},
    };
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (!option_given(options, flags[i].flag))
            continue;
        char *value = strlist_join(&options->given[flags[i].flag], ",");
        wire_set_text(parameters_of(request), flags[i].parameter,
                      flag_table[flags[i].flag].value ? value : "true");
        free(value);
    }
}

bool request_waits(const json_t *request)
{
    return !json_is_false(json_object_get(request, "wait"));
}

bool request_check(const json_t *request, struct error *error)
{
    if (json_array_size(json_object_get(request, "where")) > CONDITIONS_MAX)
        return error_set(error, "--where: more than %d conditions", CONDITIONS_MAX);
    return json_dumpb(request, NULL, 0, JSON_COMPACT) + LATER_MEMBERS_MAX <= WIRE_REQUEST_MAX ||
           error_set(error, "the request is longer than %zu KiB", WIRE_REQUEST_MAX >> 10);
}

void request_describe(struct buffer *out, const json_t *request)
{
    struct buffer words = {0};
    const char *action = wire_text(request, "action");
    const char *operation = wire_text(request, "op");
    if (action)
        buffer_printf(&words, "%s%s", strcmp(action, "run") == 0 ? "" : "do ", action);
    else if (operation)
        buffer_add_text(&words, operation);
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(request, "params"), name, value) {
        buffer_printf(&words, " %s=", name);
        words_quote(&words, json_is_string(value) ? json_string_value(value) : "");
    }
    text_escape(out, buffer_text(&words), words.length, "");
    buffer_free(&words);
}
