#include "common/protocol/wire.h"

#include <resolv.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

#define DEPTH_MAX 16

/* Where the string that opens at `at` has its closing quote, or `length`. */
static size_t string_end(const char *line, size_t length, size_t at)
{
    for (const char *quote; (quote = memchr(line + at + 1, '"', length - at - 1));) {
        at = (size_t)(quote - line);
        size_t backslashes = 0;
        while (line[at - 1 - backslashes] == '\\')
            backslashes++;
        if (backslashes % 2 == 0)
            return at;
    }
    return length;
}

/* jansson recurses 2,048 levels deep, which would leave that much stack resident for good. */
static bool too_deep(const char *line, size_t length)
{
    int depth = 0;
    for (size_t at = 0; at < length && depth <= DEPTH_MAX; at++) {
        if (line[at] == '"')
            at = string_end(line, length, at);
        else
            depth += (line[at] == '[' || line[at] == '{') - (line[at] == ']' || line[at] == '}');
    }
    return depth > DEPTH_MAX;
}

json_t *wire_parse(const char *line, size_t length, struct error *error)
{
    if (too_deep(line, length)) {
        error_set(error, "JSON nested more than %d deep", DEPTH_MAX);
        return NULL;
    }
    json_error_t problem;
    json_t *message = json_loadb(line, length, JSON_REJECT_DUPLICATES, &problem);
    if (json_is_object(message))
        return message;
    if (message)
        error_set(error, "not a JSON object");
    else if (json_error_code(&problem) == json_error_null_character)
        error_set(error, "a string contains NUL");
    else
        error_set(error, "not JSON: %s", problem.text);
    json_decref(message);
    return NULL;
}

static int add_dumped(const char *bytes, size_t length, void *out)
{
    buffer_add(out, bytes, length);
    return 0;
}

void wire_format(struct buffer *out, const json_t *message)
{
    if (json_dump_callback(message, add_dumped, out, JSON_COMPACT) != 0)
        abort(); /* only for want of memory */
    buffer_add_char(out, '\n');
}

const char *wire_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

int64_t wire_number(const json_t *object, const char *key, int64_t otherwise)
{
    const json_t *member = json_object_get(object, key);
    int64_t number = json_integer_value(member);
    bool fits = number >= -WIRE_NUMBER_MAX && number <= WIRE_NUMBER_MAX;
    return json_is_integer(member) && fits ? number : otherwise;
}

bool wire_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

json_t *wire_string(const char *bytes, size_t length)
{
    if (text_is_utf8(bytes, length))
        return json_stringn_nocheck(length ? bytes : "", length);
    struct buffer mended = {0};
    for (size_t at = 0; at < length;) {
        uint32_t character;
        size_t size = text_decode(bytes + at, length - at, &character);
        buffer_add(&mended, size ? bytes + at : "\xef\xbf\xbd", size ? size : 3);
        at += size ? size : 1;
    }
    json_t *string = json_stringn_nocheck(mended.data, mended.length);
    buffer_free(&mended);
    return string;
}

void wire_set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, wire_string(text, strlen(text)));
}

void wire_set_number(json_t *object, const char *key, int64_t number)
{
    json_object_set_new(object, key, json_integer(number));
}

/* Text whose JSON form is at most a third longer, as base64 would be. */
static bool fits_as_text(const char *bytes, size_t length)
{
    size_t growth = 0;
    for (size_t at = 0; at < length; at++) {
        if (!bytes[at])
            return false;
        if ((unsigned char)bytes[at] < ' ')
            growth += strchr("\n\t\r", bytes[at]) ? 1 : 5;
        else
            growth += bytes[at] == '"' || bytes[at] == '\\';
    }
    return growth <= length / 3 + 1024 && text_is_utf8(bytes, length);
}

void wire_set_bytes(json_t *object, const char *bytes, size_t length)
{
    if (fits_as_text(bytes, length)) {
        json_object_set_new(object, "data", json_stringn_nocheck(length ? bytes : "", length));
        return;
    }
    size_t size = (length + 2) / 3 * 4 + 1;
    char *encoded = xcalloc(size, 1);
    b64_ntop((const unsigned char *)bytes, length, encoded, size);
    json_object_set_new(object, "base64", json_string_nocheck(encoded));
    free(encoded);
}

bool wire_get_bytes(const json_t *object, struct buffer *out)
{
    const char *text = wire_text(object, "data");
    if (text) {
        buffer_add_text(out, text);
        return true;
    }
    text = wire_text(object, "base64");
    if (!text)
        return false;
    size_t length = strlen(text);
    unsigned char *decoded = xcalloc(length, 1);
    int size = b64_pton(text, decoded, length);
    if (size >= 0)
        buffer_add(out, decoded, (size_t)size);
    free(decoded);
    return size >= 0;
}
