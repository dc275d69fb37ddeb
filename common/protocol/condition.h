/* A condition of --where, such as "os=debian" or "disk_used_percent>90". A caller wrote it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"
#include "common/base/strlist.h"

enum comparison {
    COMPARISON_MATCHES,
    COMPARISON_DIFFERS,
    /* The rest are between numbers. */
    COMPARISON_BELOW,
    COMPARISON_AT_MOST,
    COMPARISON_ABOVE,
    COMPARISON_AT_LEAST,
};

struct condition {
    size_t fact_length; /* the fact's name opens the text */
    enum comparison comparison;
    const char *value; /* points into the text */
};

/* The length of the fact's name that opens a condition, or of a name alone. */
size_t condition_fact_length(const char *text);
/* It does not check the spelling of the fact's name. */
bool condition_parse(const char *text, struct condition *condition, struct error *error);
bool condition_is_numeric(const struct condition *condition);
/* The protocol's first revision has no such conditions. */
bool condition_any_is_numeric(const struct strlist *texts);
/* Decimal only, as in "90", "-3" and "0.75". A version such as "6.1.0" is not a number. */
bool condition_is_number(const char *text);
/* For a numeric condition, and a fact for which condition_is_number() is true. */
bool condition_holds_for_number(const struct condition *condition, const char *fact);
