/* Names with texts, in the order they were added. It owns both. Start from {0}. For small sets. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct strpair {
    char *name;
    char *value; /* may be NULL */
};

struct strmap {
    struct strpair *items;
    size_t count;
};

/* Replaces the value if the name is there already. */
void strmap_set(struct strmap *map, const char *name, const char *value);
/* Without that search: for a name that is known to be new. */
void strmap_add(struct strmap *map, const char *name, const char *value);
/* NULL if the name is missing or has no value. `map` may be NULL. */
const char *strmap_get(const struct strmap *map, const char *name);
bool strmap_has(const struct strmap *map, const char *name);
/* In any order. */
bool strmap_equal(const struct strmap *a, const struct strmap *b);
struct strmap strmap_copy(const struct strmap *map);
void strmap_free(struct strmap *map);
