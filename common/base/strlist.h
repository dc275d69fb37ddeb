/* A list that owns its strings. Start from {0}. A non-empty `items` ends in NULL, like argv. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct strlist {
    char **items;
    size_t count;
};

void strlist_add(struct strlist *list, const char *text);
/* Takes over a heap string. */
void strlist_take(struct strlist *list, char *text);
bool strlist_has(const struct strlist *list, const char *text);
bool strlist_has_nocase(const struct strlist *list, const char *text);
bool strlist_equal(const struct strlist *a, const struct strlist *b);
struct strlist strlist_copy(const struct strlist *list);
void strlist_sort(struct strlist *list);
/* The caller frees the result. */
char *strlist_join(const struct strlist *list, const char *separator);
void strlist_free(struct strlist *list);
