/* Allocation that cannot fail: out of memory aborts. Input is bounded before it is stored. */
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define UNUSED __attribute__((unused))
#define NEVER_NULL __attribute__((returns_nonnull))

/* Appends one zeroed element to a heap array that only this macro grows, and points at it. */
#define ARRAY_PUSH(items, count)                                                                   \
    ((items) = array_grow((items), (count), sizeof *(items)), &(items)[(count)++])

NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xrealloc(void *memory, size_t size);
NEVER_NULL char *xstrdup(const char *text);
char *xstrdup_or_null(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t length);
NEVER_NULL char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2);
NEVER_NULL void *array_grow(void *items, size_t count, size_t item_size);
