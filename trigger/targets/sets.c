#include "trigger/targets/sets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trigger/targets/variables.h"

enum mark {
    MARK_HOST = 1,
    MARK_EVERY_PORT = 2,
    MARK_USED = 4,
    MARK_KEPT = 8,
};

static uint8_t *new_marks(const struct inventory *inventory)
{
    return xcalloc(inventory->names.names.count, sizeof(uint8_t));
}

/* The one entry that stands for all spellings of this host. */
static uint32_t identity(const struct inventory *inventory, uint32_t id)
{
    const struct entry *entry = &inventory->entries[id];
    return entry->port && entry->port == variables_port(inventory, entry->bare) ? entry->bare : id;
}

void sets_make_unique(const struct inventory *inventory, struct ids *set)
{
    uint8_t *seen = new_marks(inventory);
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        uint32_t host = identity(inventory, set->items[i]);
        if (!seen[host])
            set->items[kept++] = set->items[i];
        seen[host] = MARK_HOST;
    }
    set->count = kept;
    free(seen);
}

/* Keeps the hosts that are, or are not, in `other`. Returns the marks, to be freed. */
static uint8_t *filter(const struct inventory *inventory, struct ids *set, const struct ids *other,
                       bool keep_common)
{
    uint8_t *marks = new_marks(inventory);
    for (size_t i = 0; i < other->count; i++) {
        uint32_t id = other->items[i];
        marks[identity(inventory, id)] |= inventory->entries[id].port ? MARK_HOST : MARK_EVERY_PORT;
    }
    size_t kept = 0;
    for (size_t i = 0; i < set->count; i++) {
        uint32_t id = set->items[i];
        uint32_t bare = inventory->entries[id].bare;
        bool common = marks[bare] & MARK_EVERY_PORT || marks[identity(inventory, id)] & MARK_HOST;
        marks[bare] |= MARK_USED;
        if (common != keep_common)
            continue;
        marks[bare] |= MARK_KEPT;
        set->items[kept++] = id;
    }
    set->count = kept;
    return marks;
}

void sets_intersect(const struct inventory *inventory, struct ids *set, const struct ids *other)
{
    free(filter(inventory, set, other, true));
}

bool sets_overlap(const struct inventory *inventory, const struct ids *set, const struct ids *other,
                  struct ids *unknown)
{
    uint8_t *marks = new_marks(inventory);
    for (size_t i = 0; i < set->count; i++) {
        marks[identity(inventory, set->items[i])] |= MARK_HOST;
        marks[inventory->entries[set->items[i]].bare] |= MARK_USED;
    }
    bool overlap = false;
    for (size_t i = 0; i < other->count; i++) {
        uint32_t id = other->items[i];
        uint32_t host = identity(inventory, id);
        bool covers = marks[host] & (inventory->entries[id].port ? MARK_HOST : MARK_USED);
        if (!covers && !inventory->entries[id].listed && !inventory->entries[host].listed)
            ids_add(unknown, id);
        overlap |= covers;
    }
    free(marks);
    return overlap;
}

/* It was to be left out, but is neither in the set nor in any source. */
static bool is_stray(const struct inventory *inventory, const uint8_t *marks, uint32_t id)
{
    return marks[id] == MARK_EVERY_PORT && !inventory->entries[id].listed;
}

/* "web01" and "web01.example.com" are probably one host, whichever of them was left out. */
static bool check_short_name(const struct inventory *inventory, const uint8_t *marks, uint32_t full,
                             struct error *error)
{
    char *const *names = inventory->names.names.items;
    char label[NAME_SIZE];
    uint32_t brief;
    snprintf(label, sizeof label, "%.*s", (int)strcspn(names[full], "."), names[full]);
    if (!index_find(&inventory->names, label, &brief))
        return true;
    uint32_t meant = marks[full] & MARK_KEPT ? full : brief;
    uint32_t typed = meant == full ? brief : full;
    if (!(marks[meant] & MARK_KEPT) || !is_stray(inventory, marks, typed))
        return true;
    return error_set(error, "leaving out \"%s\" would not leave out \"%s\"; give that name",
                     names[typed], names[meant]);
}

static bool check_group_name(const struct inventory *inventory, const uint8_t *marks,
                             const char *group, struct error *error)
{
    struct name as_host;
    struct error unused;
    uint32_t id;
    if (!name_parse(group, inventory->domain, &as_host, &unused) ||
        !index_find(&inventory->names, as_host.host, &id) || !is_stray(inventory, marks, id))
        return true;
    return error_set(error, "there is no host \"%s\" to leave out (did you mean \"@%s\"?)", group,
                     group);
}

bool sets_subtract(const struct inventory *inventory, struct ids *set, const struct ids *other,
                   struct error *error)
{
    if (!other->count)
        return true;
    uint8_t *marks = filter(inventory, set, other, false);
    bool ok = true;
    for (uint32_t id = 0; ok && id < inventory->names.names.count; id++)
        ok = !marks[id] || check_short_name(inventory, marks, id, error);
    for (size_t i = 0; ok && i < inventory->group_names.names.count; i++)
        ok = check_group_name(inventory, marks, inventory->group_names.names.items[i], error);
    free(marks);
    return ok;
}
