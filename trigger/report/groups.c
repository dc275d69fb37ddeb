#include "trigger/report/groups.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare_contents(const void *a, const void *b)
{
    const struct group *left = a;
    const struct group *right = b;
    int order = (int)left->outcome - (int)right->outcome;
    if (!order)
        order = strcmp(left->detail, right->detail);
    for (int channel = 0; !order && channel < CHANNEL_COUNT; channel++)
        order = tape_compare(&left->output[channel], &right->output[channel]);
    return order;
}

static void free_group(void *memory)
{
    struct group *group = memory;
    for (int channel = 0; channel < CHANNEL_COUNT; channel++)
        tape_free(&group->output[channel]);
    free(group->names);
    free(group->detail);
    free(group);
}

void groups_add(struct groups *groups, size_t host, const char *name, enum outcome outcome,
                char *detail, struct tape *output)
{
    struct group *fresh = xcalloc(1, sizeof *fresh);
    fresh->outcome = outcome;
    fresh->detail = detail;
    fresh->first_host = host;
    for (int channel = 0; output && channel < CHANNEL_COUNT; channel++) {
        fresh->output[channel] = output[channel];
        output[channel] = (struct tape){0};
    }
    struct group **found = tsearch(fresh, &groups->tree, compare_contents);
    if (!found)
        abort(); /* only for want of memory */
    struct group *group = *found;
    *ARRAY_PUSH(group->names, group->count) = name;
    if (host < group->first_host)
        group->first_host = host;
    if (group != fresh) {
        free_group(fresh);
        return;
    }
    groups->items = array_grow(groups->items, groups->count, sizeof(struct group *));
    groups->items[groups->count++] = group;
    for (int channel = 0; channel < CHANNEL_COUNT; channel++)
        tape_park(&group->output[channel]);
}

/* Failures come last, where the eye rests. */
static int rank(const struct group *group)
{
    static const int ranks[] = {
        [OUTCOME_KIND_GOOD] = 0,
        [OUTCOME_KIND_NOT_RUN] = 1,
        [OUTCOME_KIND_OPEN] = 2,
        [OUTCOME_KIND_FAILED] = 3,
    };
    return ranks[outcome_kind(group->outcome)];
}

static int compare_places(const void *a, const void *b)
{
    const struct group *left = *(struct group *const *)a;
    const struct group *right = *(struct group *const *)b;
    if (rank(left) != rank(right))
        return rank(left) - rank(right);
    if (left->count != right->count)
        return left->count > right->count ? -1 : 1;
    return left->first_host < right->first_host ? -1 : 1;
}

void groups_sort(struct groups *groups)
{
    if (groups->count)
        qsort(groups->items, groups->count, sizeof(struct group *), compare_places);
}

void groups_free(struct groups *groups)
{
    tdestroy(groups->tree, free_group);
    free(groups->items);
    *groups = (struct groups){0};
}
