#include "trigger/targets/groups.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/buffer.h"
#include "common/base/text.h"
#include "trigger/targets/variables.h"

bool groups_check_declared(const struct inventory *inventory, struct error *error)
{
    for (uint32_t id = 0; id < inventory_group_count(inventory); id++) {
        if (!inventory->groups[id].undeclared_at)
            continue;
        struct suggestion nearest = {.word = inventory_group_name(inventory, id)};
        for (uint32_t other = 0; other < inventory_group_count(inventory); other++)
            if (!inventory->groups[other].undeclared_at)
                text_suggest(&nearest, inventory_group_name(inventory, other));
        return error_set(error, "%s: the group \"%.100s\" is not defined%s",
                         inventory->groups[id].undeclared_at, nearest.word, nearest.text);
    }
    return true;
}

/* Each group that could not be ordered has such a parent too, so going up leads into a cycle. */
static bool report_cycle(const struct inventory *inventory, const uint32_t *parents_left,
                         struct error *error)
{
    uint32_t *parent = xcalloc(inventory_group_count(inventory), sizeof *parent);
    uint32_t start = 0;
    for (uint32_t id = 0; id < inventory_group_count(inventory); id++) {
        const struct ids *children = &inventory->groups[id].children;
        for (size_t i = 0; parents_left[id] && i < children->count; i++) {
            start = children->items[i];
            parent[start] = id;
        }
    }
    for (size_t i = 0; i < inventory_group_count(inventory); i++)
        start = parent[start];
    struct buffer cycle = {0};
    uint32_t at = start;
    do {
        at = parent[at];
        buffer_printf(&cycle, "%s is in %s", cycle.length ? ", which" : "",
                      inventory_group_name(inventory, at));
    } while (at != start);
    error_set(error, "the inventory's groups form a cycle: %s%s",
              inventory_group_name(inventory, start), buffer_text(&cycle));
    buffer_free(&cycle);
    free(parent);
    return false;
}

/* Lists every group after all of its parents, and finds its depth below "all". */
static bool order_groups(struct inventory *inventory, struct ids *order, struct error *error)
{
    uint32_t *parents_left = xcalloc(inventory_group_count(inventory), sizeof *parents_left);
    for (uint32_t id = 0; id < inventory_group_count(inventory); id++)
        for (size_t i = 0; i < inventory->groups[id].children.count; i++)
            parents_left[inventory->groups[id].children.items[i]]++;
    if (!parents_left[GROUP_ALL])
        ids_add(order, GROUP_ALL);
    for (size_t at = 0; at < order->count; at++) {
        const struct group *parent = &inventory->groups[order->items[at]];
        for (size_t i = 0; i < parent->children.count; i++) {
            uint32_t child = parent->children.items[i];
            if (inventory->groups[child].depth <= parent->depth)
                inventory->groups[child].depth = parent->depth + 1;
            if (--parents_left[child] == 0)
                ids_add(order, child);
        }
    }
    bool ok = order->count == inventory_group_count(inventory) ||
              report_cycle(inventory, parents_left, error);
    free(parents_left);
    return ok;
}

static void fill_implicit_groups(struct inventory *inventory)
{
    struct group *all = &inventory->groups[GROUP_ALL];
    for (size_t i = 0; i < all->hosts.count; i++)
        if (!inventory->entries[all->hosts.items[i]].grouped)
            ids_add(&inventory->groups[GROUP_UNGROUPED].hosts, all->hosts.items[i]);
    for (uint32_t id = GROUP_ALL + 1; id < inventory_group_count(inventory); id++)
        ids_add(&all->children, id);
}

static void pass_on_variables(struct inventory *inventory, const struct group *group)
{
    for (size_t i = 0; i < group->children.count; i++)
        variables_merge(inventory, &inventory->groups[group->children.items[i]].properties,
                        &group->properties);
    for (size_t i = 0; i < group->hosts.count; i++)
        variables_merge(inventory, &inventory->entries[group->hosts.items[i]].properties,
                        &group->properties);
}

bool groups_resolve(struct inventory *inventory, struct error *error)
{
    struct ids order = {0};
    fill_implicit_groups(inventory);
    bool ok = order_groups(inventory, &order, error);
    for (size_t at = 0; ok && at < order.count; at++)
        pass_on_variables(inventory, &inventory->groups[order.items[at]]);
    free(order.items);
    return ok;
}

/* To Ansible [Web] and [web] are two groups, so case is ignored only if just one group matches. */
bool groups_find(const struct inventory *inventory, const char *name, uint32_t *id,
                 struct error *error)
{
    if (index_find(&inventory->group_names, name, id))
        return true;
    size_t alike = 0;
    for (uint32_t other = 0; other < inventory_group_count(inventory); other++) {
        if (strcasecmp(name, inventory_group_name(inventory, other)) == 0) {
            *id = other;
            alike++;
        }
    }
    if (alike == 1)
        return true;
    struct suggestion nearest = {.word = name};
    for (uint32_t other = 0; other < inventory_group_count(inventory); other++)
        text_suggest(&nearest, inventory_group_name(inventory, other));
    return error_set(error, "unknown group \"%.100s\"%s", name, nearest.text);
}

bool groups_below(struct inventory *inventory, uint32_t top, struct ids *groups,
                  struct error *error)
{
    size_t walk = inventory->groups[top].last_walk = ++inventory->walks;
    ids_add(groups, top);
    /* "all" has every host itself. */
    for (size_t at = 0; top != GROUP_ALL && at < groups->count; at++) {
        const struct ids *children = &inventory->groups[groups->items[at]].children;
        if (!inventory_count_mentions(inventory, children->count, error))
            return false;
        for (size_t i = 0; i < children->count; i++) {
            struct group *child = &inventory->groups[children->items[i]];
            if (child->last_walk != walk)
                ids_add(groups, children->items[i]);
            child->last_walk = walk;
        }
    }
    return true;
}

bool groups_members(struct inventory *inventory, uint32_t top, struct ids *members,
                    struct error *error)
{
    struct ids groups = {0};
    bool ok = groups_below(inventory, top, &groups, error);
    size_t walk = ++inventory->walks;
    for (size_t at = 0; ok && at < groups.count; at++) {
        const struct ids *hosts = &inventory->groups[groups.items[at]].hosts;
        ok = inventory_count_mentions(inventory, hosts->count, error);
        for (size_t i = 0; i < hosts->count; i++) {
            struct entry *entry = &inventory->entries[hosts->items[i]];
            if (entry->last_walk != walk)
                ids_add(members, hosts->items[i]);
            entry->last_walk = walk;
        }
    }
    free(groups.items);
    return ok;
}
