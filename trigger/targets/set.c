#include "trigger/targets/set.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trigger/targets/variables.h"

/* A removed member stays in the list, so that no other has to move. Positions count from 1. */
struct member {
    uint32_t id;
    uint32_t same_name; /* the position of an earlier member with this name on another port */
    bool removed;
};

/* What the set knows about one entry of the inventory. */
struct slot {
    uint32_t position;  /* of the member that is this host, or 0 */
    uint32_t last_port; /* the position of the newest member with this name, or 0 */
    uint32_t ports;     /* how many members have this name */
    uint32_t host_mark; /* the last intersection that named this host */
    uint32_t name_mark; /* the last intersection that named it without a port */
};

/* Names, each with a list of numbers. */
struct lookup {
    struct index keys;
    struct ids *lists;
};

struct set {
    const struct inventory *inventory;
    struct member *members;
    size_t member_count;
    size_t count; /* without the removed */
    struct slot *slots;
    size_t slot_count;
    uint32_t intersections;
    /* These two are filled only once an exclusion names a host that nobody knows. */
    struct lookup by_short_name; /* the entries of the first `short_named` members */
    size_t short_named;
    struct lookup groups; /* by the host that their name would be without the "@" */
};

static void lookup_add(struct lookup *lookup, const char *key, uint32_t id)
{
    size_t count = lookup->keys.names.count;
    uint32_t number = index_add(&lookup->keys, key);
    if (number == count)
        *ARRAY_PUSH(lookup->lists, count) = (struct ids){0};
    ids_add(&lookup->lists[number], id);
}

static struct ids *lookup_find(const struct lookup *lookup, const char *key)
{
    uint32_t number;
    return index_find(&lookup->keys, key, &number) ? &lookup->lists[number] : NULL;
}

static void lookup_free(struct lookup *lookup)
{
    for (size_t i = 0; i < lookup->keys.names.count; i++)
        free(lookup->lists[i].items);
    free(lookup->lists);
    index_free(&lookup->keys);
    *lookup = (struct lookup){0};
}

struct set *set_new(const struct inventory *inventory)
{
    struct set *set = xcalloc(1, sizeof *set);
    set->inventory = inventory;
    return set;
}

void set_free(struct set *set)
{
    if (!set)
        return;
    lookup_free(&set->by_short_name);
    lookup_free(&set->groups);
    free(set->members);
    free(set->slots);
    free(set);
}

/* The inventory gains an entry for each new name that is typed. */
static void cover_inventory(struct set *set)
{
    size_t needed = set->inventory->names.names.count;
    if (set->slots && needed <= set->slot_count)
        return;
    struct slot *slots = xcalloc(needed * 2, sizeof *slots);
    if (set->slots)
        memcpy(slots, set->slots, set->slot_count * sizeof *slots);
    free(set->slots);
    set->slots = slots;
    set->slot_count = needed * 2;
}

static struct slot *host_slot(const struct set *set, uint32_t id)
{
    return &set->slots[variables_identity(set->inventory, id)];
}

static struct slot *name_slot(const struct set *set, uint32_t id)
{
    return &set->slots[set->inventory->entries[id].without_port];
}

static bool has_port(const struct set *set, uint32_t id)
{
    return set->inventory->entries[id].port != 0;
}

static void add(struct set *set, uint32_t id)
{
    struct slot *host = host_slot(set, id), *name = name_slot(set, id);
    if (host->position)
        return;
    *ARRAY_PUSH(set->members, set->member_count) = (struct member){id, name->last_port, false};
    host->position = name->last_port = (uint32_t)set->member_count;
    name->ports++;
    set->count++;
}

void set_add(struct set *set, const struct ids *hosts)
{
    cover_inventory(set);
    for (size_t i = 0; i < hosts->count; i++)
        add(set, hosts->items[i]);
}

static void remove_at(struct set *set, uint32_t position)
{
    struct member *member = &set->members[position - 1];
    if (member->removed)
        return;
    member->removed = true;
    host_slot(set, member->id)->position = 0;
    name_slot(set, member->id)->ports--;
    set->count--;
}

static void remove_every_port(struct set *set, uint32_t id)
{
    struct slot *name = name_slot(set, id);
    for (; name->last_port; name->last_port = set->members[name->last_port - 1].same_name)
        remove_at(set, name->last_port);
}

void set_remove(struct set *set, const struct ids *other)
{
    cover_inventory(set);
    for (size_t i = 0; i < other->count; i++) {
        uint32_t id = other->items[i];
        if (!has_port(set, id))
            remove_every_port(set, id);
        else if (host_slot(set, id)->position)
            remove_at(set, host_slot(set, id)->position);
    }
}

void set_intersect(struct set *set, const struct ids *other)
{
    cover_inventory(set);
    uint32_t mark = ++set->intersections;
    for (size_t i = 0; i < other->count; i++) {
        struct slot *slot = host_slot(set, other->items[i]);
        *(has_port(set, other->items[i]) ? &slot->host_mark : &slot->name_mark) = mark;
    }
    struct ids before = {0};
    set_list(set, &before);
    for (size_t i = 0; i < set->member_count; i++)
        remove_every_port(set, set->members[i].id);
    set->member_count = set->short_named = 0;
    lookup_free(&set->by_short_name);
    for (size_t i = 0; i < before.count; i++) {
        uint32_t id = before.items[i];
        if (host_slot(set, id)->host_mark == mark || name_slot(set, id)->name_mark == mark)
            add(set, id);
    }
    free(before.items);
}

bool set_has(const struct set *set, uint32_t id)
{
    uint32_t host = variables_identity(set->inventory, id);
    return host < set->slot_count && set->slots[host].position;
}

bool set_matches(const struct set *set, uint32_t id)
{
    return has_port(set, id) ? set_has(set, id) : id < set->slot_count && set->slots[id].ports;
}

static struct hostname_text short_name(const char *name)
{
    struct hostname_text result;
    snprintf(result.text, sizeof result.text, "%.*s", (int)strcspn(name, "."), name);
    return result;
}

/* Finds a member that is "web01.example.com" for "web01", or "web01" for "web01.example.com". */
static bool find_other_spelling(struct set *set, const char *name, uint32_t *id)
{
    const struct inventory *inventory = set->inventory;
    if (strchr(name, '.'))
        return index_find(&inventory->names, short_name(name).text, id) && set_matches(set, *id);
    for (; set->short_named < set->member_count; set->short_named++) {
        uint32_t full = inventory->entries[set->members[set->short_named].id].without_port;
        lookup_add(&set->by_short_name, short_name(inventory_host_name(inventory, full)).text,
                   full);
    }
    struct ids *candidates = lookup_find(&set->by_short_name, name);
    for (; candidates && candidates->count; candidates->count--) {
        *id = candidates->items[candidates->count - 1];
        if (set_matches(set, *id))
            return true;
    }
    return false;
}

static const char *find_group_named_like(struct set *set, const char *name)
{
    const struct inventory *inventory = set->inventory;
    bool filled = set->groups.lists != NULL;
    for (uint32_t id = 0; !filled && id < inventory_group_count(inventory); id++) {
        struct hostname as_host;
        struct error unused;
        if (hostname_parse(inventory_group_name(inventory, id), inventory->domain, &as_host,
                           &unused))
            lookup_add(&set->groups, as_host.host, id);
    }
    const struct ids *groups = lookup_find(&set->groups, name);
    return groups ? inventory_group_name(inventory, groups->items[0]) : NULL;
}

static bool check_unknown(struct set *set, const char *name, struct error *error)
{
    uint32_t meant;
    if (find_other_spelling(set, name, &meant))
        return error_set(error, "leaving out \"%s\" would not leave out \"%s\"; give that name",
                         name, inventory_host_name(set->inventory, meant));
    const char *group = find_group_named_like(set, name);
    return !group ||
           error_set(error, "there is no host \"%s\" to leave out (did you mean \"@%s\"?)", group,
                     group);
}

bool set_exclude(struct set *set, const struct ids *other, struct error *error)
{
    struct ids unknown = {0};
    for (size_t i = 0; i < other->count; i++) {
        uint32_t id = other->items[i];
        if (!has_port(set, id) && !set->inventory->entries[id].listed && !set_matches(set, id))
            ids_add(&unknown, id);
    }
    set_remove(set, other);
    bool ok = true;
    for (size_t i = 0; ok && i < unknown.count; i++)
        ok = check_unknown(set, inventory_host_name(set->inventory, unknown.items[i]), error);
    free(unknown.items);
    return ok;
}

size_t set_count(const struct set *set)
{
    return set->count;
}

void set_list(const struct set *set, struct ids *hosts)
{
    for (size_t i = 0; i < set->member_count; i++)
        if (!set->members[i].removed)
            ids_add(hosts, set->members[i].id);
}
