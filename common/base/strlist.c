#include "common/base/strlist.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/buffer.h"

void strlist_add(struct strlist *list, const char *text)
{
    strlist_take(list, xstrdup(text));
}

void strlist_take(struct strlist *list, char *text)
{
    if (!list->items)
        list->items = array_grow(NULL, 0, sizeof(char *));
    list->items = array_grow(list->items, list->count + 1, sizeof(char *));
    list->items[list->count++] = text;
}

static bool has(const struct strlist *list, const char *text,
                int (*compare)(const char *, const char *))
{
    for (size_t i = 0; i < list->count; i++)
        if (compare(list->items[i], text) == 0)
            return true;
    return false;
}

bool strlist_has(const struct strlist *list, const char *text)
{
    return has(list, text, strcmp);
}

bool strlist_has_nocase(const struct strlist *list, const char *text)
{
    return has(list, text, strcasecmp);
}

bool strlist_equal(const struct strlist *a, const struct strlist *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (strcmp(a->items[i], b->items[i]) != 0)
            return false;
    return true;
}

static int compare_items(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

struct strlist strlist_copy(const struct strlist *list)
{
    struct strlist copy = {0};
    for (size_t i = 0; i < list->count; i++)
        strlist_add(&copy, list->items[i]);
    return copy;
}

void strlist_sort(struct strlist *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof(char *), compare_items);
}

char *strlist_join(const struct strlist *list, const char *separator)
{
    struct buffer joined = {0};
    for (size_t i = 0; i < list->count; i++) {
        buffer_add_text(&joined, i ? separator : "");
        buffer_add_text(&joined, list->items[i]);
    }
    return buffer_take(&joined);
}

void strlist_free(struct strlist *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strlist){0};
}
