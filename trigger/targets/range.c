#include "trigger/targets/range.h"

#include <ctype.h>
#include <inttypes.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/address.h"
#include "common/base/buffer.h"
#include "common/base/text.h"
#include "trigger/targets/hostname.h"

#define BRACKETS_MAX 32

/* One item of a bracket: "07", "01-40/2" or "a:f". */
struct interval {
    uint64_t first;
    uint64_t last;
    uint64_t step;
    int width;
    bool letters;
};

struct bracket {
    const char *before; /* the text between the previous bracket and this one */
    struct interval *intervals;
    size_t interval_count;
    size_t interval_at;
    uint64_t value;
};

struct pattern {
    struct bracket brackets[BRACKETS_MAX];
    size_t bracket_count;
    const char *tail;
};

size_t range_address_length(const char *pattern)
{
    if (*pattern != '[')
        return 0;
    size_t length = strcspn(pattern + 1, "]");
    char text[INET6_ADDRSTRLEN + IF_NAMESIZE] = "";
    const char *zone;
    struct in6_addr address;
    if (!pattern[1 + length] || length >= sizeof text)
        return 0;
    memcpy(text, pattern + 1, length);
    return address_parse_zoned(text, &address, &zone) ? length + 2 : 0;
}

size_t range_span(const char *text, const char *separators)
{
    bool inside = false;
    size_t at = 0;
    for (; text[at] && (inside || !strchr(separators, text[at])); at++)
        inside = text[at] == '[' || (inside && text[at] != ']');
    return at;
}

static bool parse_number(const char *text, uint64_t *number, struct error *error)
{
    if (!*text)
        return error_set(error, "a number is missing");
    if (!text_made_of(text, TEXT_DIGITS))
        return error_set(error, "\"%.40s\" is not a number", text);
    if (strlen(text) > RANGE_DIGITS_MAX)
        return error_set(error, "a number has more than %d digits", RANGE_DIGITS_MAX);
    *number = strtoull(text, NULL, 10);
    return true;
}

static bool is_letter(const char *text)
{
    return isalpha((unsigned char)text[0]) && !text[1];
}

static bool is_padded(const char *number)
{
    return number[0] == '0' && number[1];
}

static bool parse_bounds(const char *first, const char *last, struct interval *interval,
                         struct error *error)
{
    interval->letters = is_letter(first) && is_letter(last);
    if (interval->letters) {
        interval->first = (uint64_t)tolower((unsigned char)*first);
        interval->last = (uint64_t)tolower((unsigned char)*last);
    } else if (!parse_number(first, &interval->first, error) ||
               !parse_number(last, &interval->last, error)) {
        return false;
    }
    if (interval->first > interval->last)
        return error_set(error, "it counts down from %s to %s", first, last);
    if (is_padded(last) && strlen(last) != strlen(first))
        return error_set(error, "%s and %s are padded differently", first, last);
    interval->width = (int)strlen(first);
    return true;
}

static bool parse_interval(char *text, struct interval *interval, struct error *error)
{
    bool ansible = strchr(text, ':');
    const char *first = text_trim(strsep(&text, ansible ? ":" : "-"));
    const char *last = text ? text_trim(strsep(&text, ansible ? ":" : "/")) : first;
    interval->step = 1;
    if (text && !parse_number(text_trim(text), &interval->step, error))
        return false;
    if (!interval->step)
        return error_set(error, "the step is 0");
    return parse_bounds(ansible && !*first ? "0" : first, last, interval, error);
}

static bool parse_bracket(char *text, struct bracket *bracket, struct error *error)
{
    while (text) {
        struct interval *interval = ARRAY_PUSH(bracket->intervals, bracket->interval_count);
        if (!parse_interval(strsep(&text, ","), interval, error))
            return false;
    }
    bracket->value = bracket->intervals[0].first;
    return true;
}

/* Cuts `text` into the pieces that `pattern` points at. */
static bool parse_pattern(char *text, struct pattern *pattern, struct error *error)
{
    size_t fixed_length = 0;
    pattern->tail = text;
    for (char *at = text + range_address_length(text); (at = strpbrk(at, "[]"));) {
        char *closing = strpbrk(at + 1, "[]");
        if (*at == ']')
            return error_set(error, "a \"]\" has no \"[\"");
        if (!closing || *closing == '[')
            return error_set(error, "a \"[\" is not closed");
        if (pattern->bracket_count == BRACKETS_MAX)
            return error_set(error, "it has more than %d brackets", BRACKETS_MAX);
        *at = *closing = '\0';
        struct bracket *bracket = &pattern->brackets[pattern->bracket_count++];
        bracket->before = pattern->tail;
        fixed_length += strlen(bracket->before);
        if (!parse_bracket(at + 1, bracket, error))
            return false;
        pattern->tail = at = closing + 1;
    }
    return fixed_length + strlen(pattern->tail) < HOSTNAME_SIZE ||
           error_set(error, "its names are longer than %d characters", HOSTNAME_LENGTH_MAX);
}

static bool check_count(const struct pattern *pattern, size_t limit, struct error *error)
{
    uint64_t product = 1;
    for (size_t i = 0; i < pattern->bracket_count; i++) {
        const struct bracket *bracket = &pattern->brackets[i];
        uint64_t sum = 0;
        for (size_t j = 0; j < bracket->interval_count && sum <= limit; j++)
            sum += (bracket->intervals[j].last - bracket->intervals[j].first) /
                       bracket->intervals[j].step +
                   1;
        if (sum > limit / product)
            return error_set(error, "it names more than the limit of %zu hosts", limit);
        product *= sum;
    }
    return true;
}

static void format_name(const struct pattern *pattern, struct buffer *name)
{
    buffer_drop(name, name->length);
    for (size_t i = 0; i < pattern->bracket_count; i++) {
        const struct bracket *bracket = &pattern->brackets[i];
        const struct interval *interval = &bracket->intervals[bracket->interval_at];
        buffer_add_text(name, bracket->before);
        if (interval->letters)
            buffer_add_char(name, (char)bracket->value);
        else
            buffer_printf(name, "%0*" PRIu64, interval->width, bracket->value);
    }
    buffer_add_text(name, pattern->tail);
}

/* Turns the brackets like an odometer. False once all are back at their start. */
static bool advance(struct pattern *pattern)
{
    for (size_t i = pattern->bracket_count; i-- > 0;) {
        struct bracket *bracket = &pattern->brackets[i];
        bracket->value += bracket->intervals[bracket->interval_at].step;
        if (bracket->value <= bracket->intervals[bracket->interval_at].last)
            return true;
        if (++bracket->interval_at == bracket->interval_count)
            bracket->interval_at = 0;
        bracket->value = bracket->intervals[bracket->interval_at].first;
        if (bracket->interval_at)
            return true;
    }
    return false;
}

bool range_expand(const char *pattern, size_t limit, range_visitor *visit, void *context,
                  struct error *error)
{
    if (!strpbrk(pattern, "[]"))
        return visit(pattern, context, error);
    char *text = xstrdup(pattern);
    struct pattern parsed = {0};
    struct buffer name = {0};
    bool ok = parse_pattern(text, &parsed, error) && check_count(&parsed, limit, error);
    if (!ok)
        error_set(error, "bad range in \"%.100s\": %s", pattern, error->text);
    for (bool more = ok; more; more = ok && advance(&parsed)) {
        format_name(&parsed, &name);
        ok = visit(buffer_text(&name), context, error);
    }
    for (size_t i = 0; i < parsed.bracket_count; i++)
        free(parsed.brackets[i].intervals);
    buffer_free(&name);
    free(text);
    return ok;
}
