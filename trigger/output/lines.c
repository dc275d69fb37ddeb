#include "trigger/output/lines.h"

#include <string.h>

#include "common/base/text.h"

/* A longer line is broken. */
#define HELD_MAX ((size_t)32 << 10)

static void format(struct lines *lines, struct buffer *out, const char *bytes, size_t length,
                   bool ends)
{
    if (!lines->within_line)
        buffer_add_text(out, lines->prefix);
    text_escape(out, bytes, length, "\t");
    if (ends)
        buffer_add_char(out, '\n');
    lines->within_line = !ends;
}

void lines_add(struct lines *lines, const char *bytes, size_t length)
{
    struct buffer *held = &lines->held;
    struct buffer out = {0};
    buffer_add(held, bytes, length);
    const char *at = held->data;
    const char *end = at + held->length;
    for (const char *newline; (newline = memchr(at, '\n', (size_t)(end - at))); at = newline + 1) {
        bool crlf = newline > at && newline[-1] == '\r';
        format(lines, &out, at, (size_t)(newline - at) - crlf, true);
    }
    size_t rest = text_whole_characters(at, (size_t)(end - at));
    rest -= rest && at[rest - 1] == '\r';
    if (rest && (!lines->whole || rest >= HELD_MAX)) {
        format(lines, &out, at, rest, lines->whole);
        at += rest;
    }
    /* A fresh buffer, so that hundreds of open hosts do not each keep a large one. */
    struct buffer kept = {0};
    if (at < end)
        buffer_add(&kept, at, (size_t)(end - at));
    buffer_free(held);
    *held = kept;
    console_flush(lines->stream, &out);
}

void lines_add_spool(struct lines *lines, const struct spool *spool)
{
    if (!spool->length)
        return;
    for (struct spool_reader reader = {.spool = spool}; spool_read(&reader);)
        lines_add(lines, reader.piece, reader.length);
}

void lines_end(struct lines *lines)
{
    struct buffer out = {0};
    if (lines->held.length || lines->within_line)
        format(lines, &out, buffer_text(&lines->held), lines->held.length, true);
    buffer_free(&lines->held);
    console_flush(lines->stream, &out);
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

size_t lines_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += !continues_character(*text);
    return width;
}

void lines_clip(struct buffer *out, const char *text, size_t width)
{
    static const char mark[] = "...";
    if (lines_width(text) <= width) {
        buffer_add_text(out, text);
        return;
    }
    if (width < strlen(mark))
        return;
    size_t length = 0;
    for (size_t kept = 0; kept < width - strlen(mark); kept++)
        do
            length++;
        while (continues_character(text[length]));
    buffer_add(out, text, length);
    buffer_add_text(out, mark);
}

char *lines_escaped(const char *text)
{
    struct buffer escaped = {0};
    if (text)
        text_escape(&escaped, text, strlen(text), "");
    return buffer_take(&escaped);
}
