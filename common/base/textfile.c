#include "common/base/textfile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/buffer.h"
#include "common/base/files.h"
#include "common/base/text.h"

static void add_utf8(struct buffer *out, uint32_t character)
{
    static const unsigned lead[] = {0x00, 0xc0, 0xe0, 0xf0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    buffer_add_char(out, (char)(lead[more] | character >> (6 * more)));
    while (more--)
        buffer_add_char(out, (char)(0x80 | (character >> (6 * more) & 0x3f)));
}

static uint32_t utf16_unit(const unsigned char *at, bool big_endian)
{
    return (uint32_t)at[!big_endian] << 8 | at[big_endian];
}

static void add_utf16(struct buffer *out, const unsigned char *bytes, size_t length)
{
    bool big_endian = bytes[0] == 0xfe;
    for (size_t at = 2; at + 1 < length; at += 2) {
        uint32_t character = utf16_unit(bytes + at, big_endian);
        uint32_t low = at + 3 < length ? utf16_unit(bytes + at + 2, big_endian) : 0;
        if ((character & 0xfc00) == 0xd800 && (low & 0xfc00) == 0xdc00) {
            character = 0x10000 + ((character & 0x3ff) << 10 | (low & 0x3ff));
            at += 2;
        }
        add_utf8(out, character);
    }
    if (length % 2)
        buffer_add_char(out, '\0'); /* half a character: the file was cut, so have it refused */
}

static void add_as_utf8(struct buffer *out, const char *bytes, size_t length)
{
    if (length >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
        add_utf16(out, (const unsigned char *)bytes, length);
    else if (length >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0)
        buffer_add(out, bytes + 3, length - 3);
    else
        buffer_add(out, bytes, length);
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
    add_as_utf8(&text, bytes, length);
    if (!normalise(&text, name, error)) {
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
