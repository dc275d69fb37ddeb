#include "common/base/textfile.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/buffer.h"
#include "common/base/files.h"
#include "common/base/text.h"

/* iconv loads a module from disk, so only a process that meets such a file pays for it. */
static bool add_utf16(struct buffer *out, const char *name, const char *bytes, size_t length,
                      struct error *error)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return error_errno(error, "%s: cannot load libc's UTF-16 converter; save it as UTF-8",
                           name);
    size_t room = 2 * length;
    char *text = xcalloc(room + 1, 1), *to = text, *from = (char *)bytes;
    bool ok = iconv(converter, &from, &length, &to, &room) != (size_t)-1;
    iconv_close(converter);
    buffer_add(out, text, (size_t)(to - text));
    int line = 1;
    for (const char *at = text; !ok && at < to; at++)
        line += *at == '\n';
    free(text);
    return ok || error_at(error, name, line, "the UTF-16 is damaged or cut short");
}

static bool add_as_utf8(struct buffer *out, const char *name, const char *bytes, size_t length,
                        struct error *error)
{
    if (length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
        return add_utf16(out, name, bytes, length, error);
    size_t mark = length >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    buffer_add(out, bytes + mark, length - mark);
    return true;
}

/* A CR inside a line of an LF file is refused: editors disagree on whether it ends a comment. */
static bool normalise(struct buffer *text, const char *name, struct error *error)
{
    bool cr_ends_lines = !memchr(buffer_text(text), '\n', text->length);
    int line = 1;
    for (size_t at = 0; at < text->length; at++) {
        char *byte = &text->data[at];
        if (*byte == '\r' && cr_ends_lines) {
            *byte = '\n';
        } else if (*byte == '\r') {
            size_t run = strspn(byte, "\r \t");
            if (byte[run] == '\n' || at + run == text->length)
                memset(byte, ' ', run);
        } else if (*byte == '\f' || (*byte == '\x1a' && at + 1 == text->length)) {
            *byte = ' ';
        }
        /* Some editors end a line at these, so a rule inside a comment would look live. */
        if (text_starts(byte, "\xe2\x80\xa8") || text_starts(byte, "\xe2\x80\xa9"))
            return error_at(error, name, line,
                            "character U+202%c is not a plain line end; retype it",
                            byte[2] == '\xa8' ? '8' : '9');
        if (*byte == '\n')
            line++;
        else if (((unsigned char)*byte < ' ' && *byte != '\t') || *byte == '\x7f')
            return error_at(error, name, line, "control character \\x%02x; save it as plain text",
                            (unsigned char)*byte);
    }
    return true;
}

bool textfile_from(struct textfile *file, const char *name, const char *bytes, size_t length,
                   struct error *error)
{
    struct buffer text = {0};
    if (!add_as_utf8(&text, name, bytes, length, error) || !normalise(&text, name, error)) {
        buffer_free(&text);
        errno = EILSEQ;
        return false;
    }
    *file = (struct textfile){.name = xstrdup(name), .text = buffer_take(&text)};
    file->rest = file->text;
    return true;
}

bool textfile_open(struct textfile *file, const char *path, struct error *error)
{
    struct buffer bytes = {0};
    bool ok = file_read(path, TEXTFILE_SIZE_MAX, &bytes, error) &&
              textfile_from(file, path, buffer_text(&bytes), bytes.length, error);
    buffer_free(&bytes);
    return ok;
}

bool textfile_open_regular(struct textfile *file, const char *path, struct error *error)
{
    struct buffer bytes = {0};
    bool ok = file_read_regular(path, TEXTFILE_SIZE_MAX, &bytes, error) &&
              textfile_from(file, path, buffer_text(&bytes), bytes.length, error);
    buffer_free(&bytes);
    return ok;
}

char *textfile_next(struct textfile *file)
{
    if (!file->rest || !*file->rest)
        return NULL;
    file->line++;
    return text_trim(strsep(&file->rest, "\n"));
}

void textfile_close(struct textfile *file)
{
    free(file->name);
    free(file->text);
    *file = (struct textfile){0};
}

/* Where the quotation that opens at `at` closes. The apostrophe in "o'brien" opens none. */
static char *closing_quote(const char *line, char *at)
{
    if (*at == '\'')
        return at > line && strchr(TEXT_ALNUM, at[-1]) ? NULL : strchr(at + 1, '\'');
    for (at++; *at && *at != '"'; at++)
        if (*at == '\\' && at[1])
            at++;
    return *at ? at : NULL;
}

char *textfile_find_comment(char *line)
{
    char *at = line;
    for (; *at; at++) {
        if (*at == '\\' && at[1]) {
            at++;
        } else if (*at == '\'' || *at == '"') {
            char *closing = closing_quote(line, at);
            at = closing ? closing : at;
        } else if ((*at == '#' || *at == ';') && (at == line || at[-1] == ' ' || at[-1] == '\t')) {
            break;
        }
    }
    return at;
}

char *textfile_uncomment(char *line)
{
    *textfile_find_comment(line) = '\0';
    return text_trim(line);
}

static bool is_look_alike(uint32_t character)
{
    return (character >= 0x80 && character <= 0xa0) || character == 0xad ||
           (character >= 0x2000 && character <= 0x206f) || character == 0x2212 ||
           (character >= 0x3000 && character <= 0x3002) || character == 0xfeff ||
           (character >= 0xff01 && character <= 0xff5e);
}

bool textfile_check_typing(const char *text, struct error *error)
{
    size_t length = strlen(text);
    for (size_t at = 0, size; at < length; at += size) {
        uint32_t character;
        size = text_decode(text + at, length - at, &character);
        if (!size)
            return error_set(error, "byte \\x%02x is not UTF-8; save the file as UTF-8",
                             (unsigned char)text[at]);
        if (is_look_alike(character))
            return error_set(
                error, "character U+%04X is not a plain space, quote, comma or dash; retype it",
                character);
    }
    return true;
}
