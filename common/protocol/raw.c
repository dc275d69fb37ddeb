#include "common/protocol/raw.h"

#include <stdlib.h>
#include <string.h>

const char *raw_find(const char *line, size_t length)
{
    const char *brace = memchr(line, '}', length);
    bool is_followed = brace && brace + 1 < line + length && brace[1] == RAW_SEPARATOR;
    return is_followed && memmem(line, (size_t)(brace - line), "\"output\"", strlen("\"output\""))
               ? brace + 1
               : NULL;
}

void raw_encode(struct buffer *out, const char *bytes, size_t length)
{
    static const char letters[256] = {['\0'] = '0', ['\n'] = 'n', ['\\'] = '\\'};
    char *text = xrealloc(NULL, 2 * length + 1);
    size_t used = 0;
    for (size_t at = 0; at < length; at++) {
        char letter = letters[(unsigned char)bytes[at]];
        if (letter)
            text[used++] = '\\';
        text[used++] = (char)(letter ? letter : bytes[at]);
    }
    buffer_add(out, text, used);
    free(text);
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
