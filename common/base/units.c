#include "common/base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/text.h"

#define DURATION_MAX_MS (3650 * DAY_MS)
#define SIZE_MAX_BYTES (INT64_C(1) << 40)
#define DIGITS_MAX 15

struct unit {
    const char *name;
    int64_t factor;
};

static bool take_digits(const char **text, int64_t *number)
{
    size_t count = strspn(*text, TEXT_DIGITS);
    if (!count || count > DIGITS_MAX)
        return false;
    for (*number = 0; count; count--)
        *number = *number * 10 + *(*text)++ - '0';
    return true;
}

/* The factor of the unit that follows a number, or 0. */
static int64_t take_unit(const char **text, const struct unit *units)
{
    *text += strspn(*text, " ");
    size_t length = strcspn(*text, TEXT_DIGITS " ");
    const char *name = *text;
    *text += length + strspn(*text + length, " ");
    for (; units->name; units++)
        if (strlen(units->name) == length && strncasecmp(units->name, name, length) == 0)
            return units->factor;
    return 0;
}

/* One number with its unit, such as "1.5s". */
static bool take_quantity(const char **text, const struct unit *units, int64_t most, int64_t *value)
{
    int64_t whole;
    int64_t fraction = 0;
    int64_t scale = 1;
    if (!take_digits(text, &whole))
        return false;
    if (**text == '.') {
        const char *start = ++*text;
        if (!take_digits(text, &fraction) || *text - start > 3)
            return false;
        for (; start < *text; start++)
            scale *= 10;
    }
    int64_t factor = take_unit(text, units);
    if (!factor || whole > most / factor)
        return false;
    *value = whole * factor + fraction * factor / scale;
    return true;
}

bool units_number(const char *text, int64_t least, int64_t most, int64_t *number,
                  struct error *error)
{
    const char *rest = text;
    int64_t value;
    if (!take_digits(&rest, &value) || *rest || value < least || value > most)
        return error_set(error, "\"%s\" is not a number from %" PRId64 " to %" PRId64, text, least,
                         most);
    *number = value;
    return true;
}

bool units_duration(const char *text, int64_t *span_ms, struct error *error)
{
    static const struct unit units[] = {
        {"", SECOND_MS},    {"ms", 1},      {"s", SECOND_MS}, {"sec", SECOND_MS}, {"m", MINUTE_MS},
        {"min", MINUTE_MS}, {"h", HOUR_MS}, {"d", DAY_MS},    {NULL, 0},
    };
    int64_t total = 0;
    const char *rest = text;
    /* "1h30" and "1 5" are guesses: only a lone number goes without a unit. */
    bool bare = text_made_of(text, TEXT_DIGITS ".");
    do {
        int64_t part;
        if (!take_quantity(&rest, bare ? units : units + 1, DURATION_MAX_MS, &part) ||
            total + part > DURATION_MAX_MS)
            return error_set(error, "\"%s\" is not a time such as 90, 90s, 500ms, 5m, 2h or 7d",
                             text);
        total += part;
    } while (*rest);
    *span_ms = total;
    return true;
}

bool units_size(const char *text, int64_t *bytes, struct error *error)
{
    static const struct unit units[] = {
        {"", 1},         {"k", 1 << 10},   {"kb", 1 << 10},  {"kib", 1 << 10},
        {"m", 1 << 20},  {"mb", 1 << 20},  {"mib", 1 << 20}, {"g", 1 << 30},
        {"gb", 1 << 30}, {"gib", 1 << 30}, {NULL, 0},
    };
    const char *rest = text;
    if (!take_quantity(&rest, units, SIZE_MAX_BYTES, bytes) || *rest)
        return error_set(error, "\"%s\" is not a size such as 4096, 64K or 1M", text);
    return true;
}

bool units_switch(const char *text, bool *on, struct error *error)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *on = i % 2;
            return true;
        }
    }
    return error_set(error, "\"%s\" is neither yes nor no", text);
}

bool units_share(const char *text, struct share *share, struct error *error)
{
    const char *rest = text;
    int64_t amount = 0;
    bool numeric = take_digits(&rest, &amount);
    bool percent = strcmp(rest, "%") == 0;
    if (!numeric || (*rest && !percent) || amount > (percent ? 100 : INT32_MAX))
        return error_set(error, "\"%s\" is not a count such as 10, or a share such as 25%%", text);
    *share = (struct share){.amount = amount, .percent = percent};
    return true;
}

struct span_text units_span(int64_t span_ms)
{
    static const struct unit units[] = {
        {"d", DAY_MS}, {"h", HOUR_MS}, {"m", MINUTE_MS}, {"s", SECOND_MS}};
    struct span_text span;
    if (span_ms < SECOND_MS) {
        snprintf(span.text, sizeof span.text, "%dms", span_ms < 0 ? 0 : (int)span_ms);
        return span;
    }
    if (span_ms < 10 * SECOND_MS && span_ms % SECOND_MS >= 100) {
        snprintf(span.text, sizeof span.text, "%d.%ds", (int)(span_ms / 1000),
                 (int)(span_ms % 1000 / 100));
        return span;
    }
    const struct unit *unit = units;
    while (span_ms < unit->factor)
        unit++;
    int64_t rest = unit->factor > SECOND_MS ? span_ms % unit->factor / unit[1].factor : 0;
    int used =
        snprintf(span.text, sizeof span.text, "%" PRId64 "%s", span_ms / unit->factor, unit->name);
    if (rest)
        snprintf(span.text + used, sizeof span.text - (size_t)used, "%d%s", (int)rest,
                 unit[1].name);
    return span;
}
