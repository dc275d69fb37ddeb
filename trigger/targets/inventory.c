#include "trigger/targets/inventory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "trigger/targets/range.h"
#include "trigger/targets/variables.h"

/* Both are multiples of the limit of hosts. A name with a port counts as two names. */
#define NAMES_PER_HOST 3
#define MENTIONS_PER_HOST 16
/* One long heading or value can go into a new group's name for every host, so it counts too. */
#define LABEL_BYTES_PER_MENTION 32

#define WARNINGS_MAX 10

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
        free(inventory->groups[i].defined_at);
        buffer_free(&inventory->groups[i].definition);
    }
    strlist_free(&inventory->missing);
    strlist_free(&inventory->stale);
    index_free(&inventory->warnings);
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

bool inventory_check_group_name(const char *name, struct error *error)
{
    return (*name && text_is_plain(name)) ||
           error_set(error, "a group's name is empty or has control characters");
}

bool inventory_add_to_group(struct inventory *inventory, uint32_t group, const struct ids *hosts,
                            struct error *error)
{
    for (size_t i = 0; i < hosts->count; i++) {
        struct entry *entry = &inventory->entries[hosts->items[i]];
        /* groups_resolve() fills @ungrouped, since a later source may give the host a group. */
        if (group == GROUP_ALL ? !entry->in_all : group != GROUP_UNGROUPED)
            ids_add(&inventory->groups[group].hosts, hosts->items[i]);
        entry->listed = true;
        entry->in_all |= group == GROUP_ALL;
        entry->grouped |= group != GROUP_ALL && group != GROUP_UNGROUPED;
    }
    return inventory->groups[GROUP_ALL].hosts.count <= inventory->limit ||
           too_many(inventory, error);
}

bool inventory_add_members(struct inventory *inventory, uint32_t group, const struct ids *hosts,
                           struct error *error)
{
    return inventory_add_to_group(inventory, GROUP_ALL, hosts, error) &&
           inventory_add_to_group(inventory, group, hosts, error);
}

bool inventory_add_to_label(struct inventory *inventory, const char *key, const char *value,
                            const struct ids *hosts, struct error *error)
{
    char *name = value ? xasprintf("%s:%s", key, value) : xstrdup(key);
    bool is_plain = text_is_plain(name);
    for (char *at = name; *at; at++)
        if (strchr(" ,&![]", *at) || (!is_plain && (*at < ' ' || *at > '~')))
            *at = '_';
    bool ok =
        inventory_count_mentions(inventory, strlen(name) / LABEL_BYTES_PER_MENTION, error) &&
        inventory_add_to_group(inventory, inventory_declare_group(inventory, name), hosts, error);
    free(name);
    return ok;
}

void inventory_warn(struct inventory *inventory, const char *format, ...)
{
    struct error warning;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(warning.text, sizeof warning.text, format, arguments);
    va_end(arguments);
    index_add(&inventory->warnings, inventory->warnings.names.count < WARNINGS_MAX
                                        ? warning.text
                                        : "the inventory has more faults than these");
}
