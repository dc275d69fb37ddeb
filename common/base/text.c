#include "common/base/text.h"

#include <stdio.h>
#include <string.h>

#define SUGGEST_LENGTH_MAX 64

bool text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t wanted = strlen(suffix);
    return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

bool text_made_of(const char *text, const char *characters)
{
    return *text && text[strspn(text, characters)] == '\0';
}

char *text_trim(char *text)
{
    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t length = strlen(text);
    while (length && strchr(blanks, text[length - 1]))
        text[--length] = '\0';
    return text;
}

static char lower(char letter)
{
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

char *text_lower(char *text)
{
    for (char *at = text; *at; at++)
        *at = lower(*at);
    return text;
}

bool text_glob(const char *pattern, const char *text, bool ignore_case)
{
    const char *after_star = NULL;
    const char *swallowed_to = NULL;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            swallowed_to = text;
        } else if (*pattern == *text || (ignore_case && lower(*pattern) == lower(*text))) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++swallowed_to;
        } else {
            return false;
        }
    }
    return pattern[strspn(pattern, "*")] == '\0';
}

size_t text_decode(const char *bytes, size_t length, uint32_t *character)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (!length)
        return 0;
    uint32_t value = (unsigned char)bytes[0];
    if (value < 0x80) {
        *character = value;
        return 1;
    }
    size_t size = (size_t)(value >= 0xc0) * 2 + (value >= 0xe0) + (value >= 0xf0);
    if (!size || size > length || value > 0xf4)
        return 0;
    value &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if (((unsigned char)bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | ((unsigned char)bytes[i] & 0x3f);
    }
    if (value < smallest[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *character = value;
    return size;
}

/* Most text is printable ASCII, which needs no decoding. */
static size_t skip_printable(const char *bytes, size_t length, size_t at)
{
    while (at < length && bytes[at] >= ' ' && bytes[at] <= '~')
        at++;
    return at;
}

size_t text_whole_characters(const char *bytes, size_t length)
{
    for (size_t back = 1; back <= 3 && back <= length; back++) {
        unsigned char byte = (unsigned char)bytes[length - back];
        if (byte < 0x80)
            break;
        if (byte >= 0xc0)
            return back < 2U + (byte >= 0xe0) + (byte >= 0xf0) ? length - back : length;
    }
    return length;
}

bool text_is_utf8(const char *bytes, size_t length)
{
    uint32_t character;
    for (size_t at = 0, size; (at = skip_printable(bytes, length, at)) < length; at += size) {
        size = text_decode(bytes + at, length - at, &character);
        if (!size)
            return false;
    }
    return true;
}

static bool is_control(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
           (character >= 0x2028 && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

bool text_is_plain(const char *text)
{
    uint32_t character;
    size_t length = strlen(text);
    for (size_t at = 0, size; at < length; at += size) {
        size = text_decode(text + at, length - at, &character);
        if (!size || is_control(character))
            return false;
    }
    return true;
}

void text_escape(struct buffer *out, const char *bytes, size_t length, const char *keep)
{
    size_t copied = 0;
    for (size_t at = 0, size; (at = skip_printable(bytes, length, at)) < length; at += size) {
        uint32_t character = 0;
        size = text_decode(bytes + at, length - at, &character);
        if (size && (!is_control(character) || (bytes[at] && strchr(keep, bytes[at]))))
            continue;
        buffer_add(out, bytes + copied, at - copied);
        if (size > 1) {
            buffer_printf(out, "\\u%04x", character);
        } else {
            /* Not printf(), which would be most of the cost of showing binary output. */
            static const char digits[] = "0123456789abcdef";
            unsigned char byte = (unsigned char)bytes[at];
            buffer_add(out, (char[]){'\\', 'x', digits[byte >> 4], digits[byte & 15]}, 4);
            size = 1;
        }
        copied = at + size;
    }
    buffer_add(out, copied < length ? bytes + copied : "", length - copied);
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Counts insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t cost[SUGGEST_LENGTH_MAX + 1][SUGGEST_LENGTH_MAX + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = i + j;
            if (i && j) {
                best = least(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = least(best, cost[i - 1][j - 1] + (lower(a[i - 1]) != lower(b[j - 1])));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = least(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_length][b_length];
}

void text_suggest(struct suggestion *suggestion, const char *candidate)
{
    size_t typed = strlen(suggestion->word);
    size_t offered = strlen(candidate);
    if (typed > SUGGEST_LENGTH_MAX || offered > SUGGEST_LENGTH_MAX)
        return;
    size_t distance = edit_distance(suggestion->word, typed, candidate, offered);
    if (distance > 1 + typed / 4 || (suggestion->text[0] && distance >= suggestion->distance))
        return;
    suggestion->distance = distance;
    snprintf(suggestion->text, sizeof suggestion->text, " (did you mean \"%s\"?)", candidate);
}
