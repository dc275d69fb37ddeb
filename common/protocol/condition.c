#include "common/protocol/condition.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

/* The longer spellings come first. */
static const struct {
    const char *spelling;
    enum comparison comparison;
} operators[] = {
    {"!=", COMPARISON_DIFFERS}, {"<=", COMPARISON_AT_MOST}, {">=", COMPARISON_AT_LEAST},
    {"=", COMPARISON_MATCHES},  {"<", COMPARISON_BELOW},    {">", COMPARISON_ABOVE},
};

bool condition_is_number(const char *text)
{
    text += *text == '-';
    size_t whole = strspn(text, TEXT_DIGITS);
    return whole &&
           (!text[whole] || (text[whole] == '.' && text_made_of(text + whole + 1, TEXT_DIGITS)));
}

bool condition_is_numeric(const struct condition *condition)
{
    return condition->comparison >= COMPARISON_BELOW;
}

size_t condition_fact_length(const char *text)
{
    return strcspn(text, "!=<>");
}

bool condition_parse(const char *text, struct condition *condition, struct error *error)
{
    size_t length = condition_fact_length(text);
    for (size_t i = 0; length && i < COUNT_OF(operators); i++) {
        if (!text_starts(text + length, operators[i].spelling))
            continue;
        *condition = (struct condition){length, operators[i].comparison,
                                        text + length + strlen(operators[i].spelling)};
        return !condition_is_numeric(condition) || condition_is_number(condition->value) ||
               error_set(error, "in \"%.60s\", %s needs a plain number, such as 90 or 0.5", text,
                         operators[i].spelling);
    }
    return error_set(error,
                     "\"%.60s\" is neither fact=value, fact!=value nor a comparison such as "
                     "'load1>4', which the shell needs in quotes",
                     text);
}

bool condition_any_is_numeric(const struct strlist *texts)
{
    struct condition condition = {0};
    struct error unused;
    for (size_t i = 0; i < texts->count; i++)
        if (condition_parse(texts->items[i], &condition, &unused) &&
            condition_is_numeric(&condition))
            return true;
    return false;
}

bool condition_holds_for_number(const struct condition *condition, const char *fact)
{
    long double left = strtold(fact, NULL), right = strtold(condition->value, NULL);
    switch (condition->comparison) {
    case COMPARISON_BELOW:
        return left < right;
    case COMPARISON_AT_MOST:
        return left <= right;
    case COMPARISON_ABOVE:
        return left > right;
    default:
        return left >= right;
    }
}
