#include "trigger/targets/inventory.h"

#include <stdlib.h>
#include <string.h>

#include "common/protocol/wire.h"
#include "trigger/targets/range.h"
#include "trigger/targets/variables.h"

/* Both are multiples of the limit of hosts. A name with a port counts as two names. */
#define NAMES_PER_HOST 3
#define MENTIONS_PER_HOST 16

struct expansion {
    struct inventory *inventory;
    enum port_meaning meaning;
    struct ids *ids;
};

bool inventory_init(struct inventory *inventory, const char *domain, int port, struct error *error)
{
    *inventory = (struct inventory){.limit = INVENTORY_HOSTS_MAX, .port = port ? port : WIRE_PORT};
    inventory_declare_group(inventory, "all");
    inventory_declare_group(inventory, "ungrouped");
    if (!domain || !*domain)
        return true;
    struct hostname name;
    if (strchr(domain, ':') || !hostname_parse(domain + (*domain == '.'), NULL, &name, error))
        return error_set(error, "the domain \"%.100s\" is not a name like example.com", domain);
    inventory->domain = xstrdup(name.host);
    return true;
}

void inventory_free(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->group_names.names.count; i++) {
        free(inventory->groups[i].hosts.items);
        free(inventory->groups[i].children.items);
        free(inventory->groups[i].undeclared_at);
    }
    variables_free(inventory);
    index_free(&inventory->names);
    index_free(&inventory->group_names);
    free(inventory->entries);
    free(inventory->groups);
    free(inventory->domain);
    *inventory = (struct inventory){0};
}

const char *inventory_host_name(const struct inventory *inventory, uint32_t id)
{
    return inventory->names.names.items[id];
}

const char *inventory_group_name(const struct inventory *inventory, uint32_t id)
{
    return inventory->group_names.names.items[id];
}

size_t inventory_group_count(const struct inventory *inventory)
{
    return inventory->group_names.names.count;
}

static bool too_many(const struct inventory *inventory, struct error *error)
{
    return error_set(error, "more than the limit of %zu hosts", inventory->limit);
}

bool inventory_count_mentions(struct inventory *inventory, size_t count, struct error *error)
{
    inventory->mentions += count;
    return inventory->mentions <= inventory->limit * MENTIONS_PER_HOST ||
           error_set(error, "hosts are named more than the limit of %zu times",
                     inventory->limit * MENTIONS_PER_HOST);
}

static uint32_t entry_for(struct inventory *inventory, const char *text)
{
    size_t count = inventory->names.names.count;
    uint32_t id = index_add(&inventory->names, text);
    if (id == count)
        ARRAY_PUSH(inventory->entries, count)->without_port = id;
    return id;
}

bool inventory_add_name(struct inventory *inventory, const char *text, enum port_meaning meaning,
                        struct ids *ids, struct error *error)
{
    struct hostname name;
    if (!hostname_parse(text, inventory->domain, &name, error) ||
        !inventory_count_mentions(inventory, 1, error))
        return false;
    if (inventory->names.names.count > inventory->limit * NAMES_PER_HOST)
        return too_many(inventory, error);
    uint32_t bare = entry_for(inventory, name.host);
    uint32_t id = bare;
    if (name.port && meaning == PORT_IS_OURS) {
        id = entry_for(inventory, hostname_format(&name).text);
        inventory->entries[id].without_port = bare;
        inventory->entries[id].port = (uint16_t)name.port;
    }
    ids_add(ids, id);
    return true;
}

static bool add_expanded(const char *name, void *context, struct error *error)
{
    const struct expansion *expansion = context;
    return inventory_add_name(expansion->inventory, name, expansion->meaning, expansion->ids,
                              error);
}

bool inventory_add_pattern(struct inventory *inventory, const char *pattern,
                           enum port_meaning meaning, struct ids *ids, struct error *error)
{
    struct expansion expansion = {inventory, meaning, ids};
    return range_expand(pattern, inventory->limit, add_expanded, &expansion, error);
}

uint32_t inventory_refer_to_group(struct inventory *inventory, const char *name, const char *place)
{
    size_t count = inventory->group_names.names.count;
    uint32_t id = index_add(&inventory->group_names, name);
    if (id == count) {
        struct group *group = ARRAY_PUSH(inventory->groups, count);
        *group = (struct group){.undeclared_at = xstrdup(place), .priority = 1};
    }
    return id;
}

uint32_t inventory_declare_group(struct inventory *inventory, const char *name)
{
    uint32_t id = inventory_refer_to_group(inventory, name, "");
    free(inventory->groups[id].undeclared_at);
    inventory->groups[id].undeclared_at = NULL;
    return id;
}

bool inventory_add_members(struct inventory *inventory, uint32_t group, const struct ids *hosts,
                           struct error *error)
{
    for (size_t i = 0; i < hosts->count; i++) {
        struct entry *entry = &inventory->entries[hosts->items[i]];
        if (!entry->listed)
            ids_add(&inventory->groups[GROUP_ALL].hosts, hosts->items[i]);
        entry->listed = true;
        /* groups_resolve() fills @ungrouped, since a later source may give the host a group. */
        if (group != GROUP_ALL && group != GROUP_UNGROUPED) {
            entry->grouped = true;
            ids_add(&inventory->groups[group].hosts, hosts->items[i]);
        }
    }
    return inventory->groups[GROUP_ALL].hosts.count <= inventory->limit ||
           too_many(inventory, error);
}
