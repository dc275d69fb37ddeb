#include "common/base/strmap.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/alloc.h"

static struct strpair *find(const struct strmap *map, const char *name)
{
    for (size_t i = 0; map && i < map->count; i++)
        if (strcmp(map->items[i].name, name) == 0)
            return &map->items[i];
    return NULL;
}

void strmap_add(struct strmap *map, const char *name, const char *value)
{
    *ARRAY_PUSH(map->items, map->count) = (struct strpair){xstrdup(name), xstrdup_or_null(value)};
}

void strmap_set(struct strmap *map, const char *name, const char *value)
{
    struct strpair *pair = find(map, name);
    if (!pair) {
        strmap_add(map, name, value);
        return;
    }
    char *old = pair->value;
    pair->value = xstrdup_or_null(value);
    free(old);
}

const char *strmap_get(const struct strmap *map, const char *name)
{
    const struct strpair *pair = find(map, name);
    return pair ? pair->value : NULL;
}

bool strmap_has(const struct strmap *map, const char *name)
{
    return find(map, name) != NULL;
}

bool strmap_equal(const struct strmap *a, const struct strmap *b)
{
    for (size_t i = 0; i < a->count; i++) {
        const char *value = a->items[i].value;
        const struct strpair *other = find(b, a->items[i].name);
        if (!other || !value != !other->value || (value && strcmp(value, other->value) != 0))
            return false;
    }
    return a->count == b->count;
}

struct strmap strmap_copy(const struct strmap *map)
{
    struct strmap copy = {0};
    for (size_t i = 0; i < map->count; i++)
        strmap_add(&copy, map->items[i].name, map->items[i].value);
    return copy;
}

void strmap_free(struct strmap *map)
{
    for (size_t i = 0; i < map->count; i++) {
        free(map->items[i].name);
        free(map->items[i].value);
    }
    free(map->items);
    *map = (struct strmap){0};
}
