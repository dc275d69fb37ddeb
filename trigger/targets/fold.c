/*
 * Folds one number at a time, from the right: names that differ only in that number become one.
 * What lies to its right is already folded and is compared as text, so "r1n[1-2]" and "r2n[1-2]"
 * join in the next round, and no name is ever invented or lost.
 */
#include "trigger/targets/fold.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/buffer.h"
#include "common/base/strlist.h"
#include "trigger/targets/range.h"

struct part {
    char *text;
    size_t start; /* of the number being folded; what lies before it is still as it was given */
    size_t digits;
};

/* Finds the last number before `start`. Those in an IPv6 address are hexadecimal, and stay. */
static bool find_number(struct part *part)
{
    size_t floor = range_address_length(part->text);
    if (!floor && strchr(part->text, ':') != strrchr(part->text, ':'))
        return false;
    while (part->start > floor) {
        size_t end = part->start;
        while (part->start > floor && isdigit((unsigned char)part->text[part->start - 1]))
            part->start--;
        part->digits = end - part->start;
        if (part->digits && part->digits <= RANGE_DIGITS_MAX)
            return true;
        if (!part->digits)
            part->start--;
    }
    return false;
}

static const char *number_of(const struct part *part)
{
    return part->text + part->start;
}

static int compare_surroundings(const struct part *a, const struct part *b)
{
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    int order = memcmp(a->text, b->text, a->start);
    return order ? order : strcmp(number_of(a) + a->digits, number_of(b) + b->digits);
}

static int compare_parts(const void *first, const void *second)
{
    const struct part *a = first, *b = second;
    int order = compare_surroundings(a, b);
    if (order)
        return order;
    if (a->digits != b->digits)
        return a->digits < b->digits ? -1 : 1;
    return memcmp(number_of(a), number_of(b), a->digits);
}

static bool is_padded(const struct part *part)
{
    return part->digits > 1 && *number_of(part) == '0';
}

/* Whether a range from `first` to `last` would go on with `next`, in the same spelling. */
static bool continues(const struct part *first, const struct part *last, const struct part *next)
{
    if (strtoull(number_of(next), NULL, 10) - strtoull(number_of(last), NULL, 10) > 1)
        return false;
    return next->digits == first->digits || (!is_padded(first) && !is_padded(next));
}

/* Joins sorted parts that have the same surroundings. */
static char *join(const struct part *parts, size_t count)
{
    struct buffer text = {0};
    bool several = compare_parts(&parts[0], &parts[count - 1]) != 0;
    buffer_add(&text, parts->text, parts->start);
    for (size_t first = 0, last; first < count; first = last + 1) {
        for (last = first; last + 1 < count; last++)
            if (!continues(&parts[first], &parts[last], &parts[last + 1]))
                break;
        if (several)
            buffer_add_char(&text, first ? ',' : '[');
        buffer_add(&text, number_of(&parts[first]), parts[first].digits);
        if (compare_parts(&parts[first], &parts[last]) != 0) {
            buffer_add_char(&text, '-');
            buffer_add(&text, number_of(&parts[last]), parts[last].digits);
        }
    }
    buffer_add_text(&text, several ? "]" : "");
    buffer_add_text(&text, number_of(parts) + parts->digits);
    char *joined = xstrdup(buffer_text(&text)); /* without the buffer's spare room */
    buffer_free(&text);
    return joined;
}

/* Moves the parts that have no number left to `done`. Returns how many remain. */
static size_t fold_once(struct part *parts, size_t count, struct strlist *done)
{
    size_t open = 0;
    for (size_t i = 0; i < count; i++) {
        if (find_number(&parts[i]))
            parts[open++] = parts[i];
        else
            strlist_take(done, parts[i].text);
    }
    qsort(parts, open, sizeof *parts, compare_parts);
    size_t kept = 0;
    for (size_t first = 0, end; first < open; first = end) {
        for (end = first + 1; end < open; end++)
            if (compare_surroundings(&parts[first], &parts[end]) != 0)
                break;
        struct part joined = {join(&parts[first], end - first), parts[first].start, 0};
        for (size_t i = first; i < end; i++)
            free(parts[i].text);
        parts[kept++] = joined;
    }
    return kept;
}

static int compare_naturally(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

char *fold_names(const char *const *names, size_t count)
{
    struct part *parts = xcalloc(count, sizeof *parts);
    for (size_t i = 0; i < count; i++)
        parts[i] = (struct part){xstrdup(names[i]), strlen(names[i]), 0};
    struct strlist done = {0};
    while (count)
        count = fold_once(parts, count, &done);
    free(parts);

    struct buffer folded = {0};
    if (done.count)
        qsort(done.items, done.count, sizeof *done.items, compare_naturally);
    for (size_t i = 0; i < done.count; i++)
        if (!i || strcmp(done.items[i - 1], done.items[i]) != 0)
            buffer_printf(&folded, "%s%s", i ? "," : "", done.items[i]);
    strlist_free(&done);
    return buffer_take(&folded);
}
