#include "common/protocol/raw.h"

#include <string.h>

const char *raw_find(const char *line, size_t length)
{
    const char *brace = memchr(line, '}', length);
    bool is_followed = brace && brace + 1 < line + length && brace[1] == RAW_SEPARATOR;
    return is_followed && memmem(line, (size_t)(brace - line), "\"output\"", strlen("\"output\""))
               ? brace + 1
               : NULL;
}

static const char *find_or_end(const char *from, const char *end, char byte)
{
    const char *found = memchr(from, byte, (size_t)(end - from));
    return found ? found : end;
}

void raw_encode(struct buffer *out, const char *bytes, size_t length)
{
    static const char escaped[] = {'\0', '\n', '\\'};
    static const char letters[] = {'0', 'n', '\\'};
    const char *end = bytes + length;
    const char *next[COUNT_OF(escaped)];
    for (size_t i = 0; i < COUNT_OF(next); i++)
        next[i] = find_or_end(bytes, end, escaped[i]);
    for (;;) {
        size_t first = 0;
        for (size_t i = 1; i < COUNT_OF(next); i++)
            first = next[i] < next[first] ? i : first;
        buffer_add(out, bytes, (size_t)(next[first] - bytes));
        if (next[first] == end)
            return;
        buffer_add(out, (char[]){'\\', letters[first]}, 2);
        bytes = next[first] + 1;
        next[first] = find_or_end(bytes, end, escaped[first]);
    }
}

bool raw_decode(struct buffer *out, const char *text, size_t length)
{
    const char *end = text + length;
    if (memchr(text, '\0', length))
        return false;
    for (const char *escape; (escape = memchr(text, '\\', (size_t)(end - text)));) {
        if (escape + 1 == end || !strchr("0n\\", escape[1]))
            return false;
        buffer_add(out, text, (size_t)(escape - text));
        buffer_add_char(out, (char)(escape[1] == 'n' ? '\n' : escape[1] == '0' ? '\0' : '\\'));
        text = escape + 2;
    }
    buffer_add(out, text, (size_t)(end - text));
    return true;
}
