#include "trigger/targets/variables.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/units.h"

#define SET_ON_HOST UINT32_MAX

struct key {
    const char *name;
    enum property property;
};

/* An earlier key overrides a later one wherever each is set, so rouse_* always wins. */
static const struct key keys[] = {
    {"rouse_address", PROPERTY_ADDRESS},   {"address", PROPERTY_ADDRESS},
    {"ansible_host", PROPERTY_ADDRESS},    {"ansible_ssh_host", PROPERTY_ADDRESS},
    {"rouse_certname", PROPERTY_CERTNAME}, {"certname", PROPERTY_CERTNAME},
    {"rouse_port", PROPERTY_PORT},         {"port", PROPERTY_PORT},
    {"rouse_proxy", PROPERTY_PROXY},       {"proxy", PROPERTY_PROXY},
    {"rouse_via", PROPERTY_VIA},           {"via", PROPERTY_VIA},
};

struct variable {
    const struct key *key;
    char *value;
    char *place;
    uint32_t group; /* or SET_ON_HOST */
};

static const struct key *find_key(const struct assignment *assignment)
{
    /* Ansible's own manual has proxy=proxy.atlanta.example.com, a variable for playbooks. */
    if (strcmp(assignment->key, "proxy") == 0 && strncasecmp(assignment->value, "sock", 4) != 0 &&
        strcasecmp(assignment->value, "none") != 0)
        return NULL;
    /* A playbook may have a use of its own for this word too, such as a route's gateway. */
    if (strcmp(assignment->key, "via") == 0 &&
        !via_parse(assignment->value, &(enum via){0}, &(struct error){0}))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(keys[i].name, assignment->key) == 0)
            return &keys[i];
    return NULL;
}

static const struct variable *variable_at(const struct inventory *inventory, uint32_t number)
{
    return number ? &inventory->variables[number - 1] : NULL;
}

/* Ansible's order: the host's own, then the deepest group, its priority, and the last by name. */
static bool overrides(const struct inventory *inventory, const struct variable *candidate,
                      const struct variable *current)
{
    if (!candidate || !current)
        return candidate;
    if (candidate->key != current->key)
        return candidate->key < current->key;
    if (candidate->group == current->group)
        return candidate > current;
    if (candidate->group == SET_ON_HOST || current->group == SET_ON_HOST)
        return candidate->group == SET_ON_HOST;
    const struct group *a = &inventory->groups[candidate->group];
    const struct group *b = &inventory->groups[current->group];
    if (a->depth != b->depth)
        return a->depth > b->depth;
    if (a->priority != b->priority)
        return a->priority > b->priority;
    char *const *names = inventory->group_names.names.items;
    return strcmp(names[candidate->group], names[current->group]) > 0;
}

void variables_merge(const struct inventory *inventory, struct properties *into,
                     const struct properties *from)
{
    for (size_t i = 0; i < PROPERTY_COUNT; i++)
        if (overrides(inventory, variable_at(inventory, from->variable[i]),
                      variable_at(inventory, into->variable[i])))
            into->variable[i] = from->variable[i];
}

static struct properties add_variable(struct inventory *inventory, uint32_t group,
                                      const struct assignment *assignment)
{
    struct properties properties = {0};
    const struct key *key = find_key(assignment);
    if (key) {
        struct variable added = {key, xstrdup(assignment->value), xstrdup(assignment->place),
                                 group};
        *ARRAY_PUSH(inventory->variables, inventory->variable_count) = added;
        properties.variable[key->property] = (uint32_t)inventory->variable_count;
    }
    return properties;
}

void variables_set_on_hosts(struct inventory *inventory, const struct ids *hosts,
                            const struct assignment *assignment)
{
    size_t before = inventory->variable_count;
    struct properties properties = add_variable(inventory, SET_ON_HOST, assignment);
    for (size_t i = 0; inventory->variable_count > before && i < hosts->count; i++)
        variables_merge(inventory, &inventory->entries[hosts->items[i]].properties, &properties);
}

void variables_set_own(struct inventory *inventory, const struct ids *hosts, const char *key,
                       const char *value, const char *file, int line)
{
    if (!text_starts(key, "rouse_"))
        return;
    char *place = xasprintf("%s:%d", file, line);
    variables_set_on_hosts(inventory, hosts, &(struct assignment){key, value, place});
    free(place);
}

bool variables_add_certname(struct inventory *inventory, const char *certname, const char *place,
                            struct ids *ids, struct error *error)
{
    if (!inventory_add_name(inventory, certname, PORT_IS_OURS, ids, error))
        return false;
    if (!strchr(certname, '.'))
        variables_set_on_hosts(inventory, &(struct ids){&ids->items[ids->count - 1], 1},
                               &(struct assignment){"certname", certname, place});
    return true;
}

void variables_set_on_group(struct inventory *inventory, uint32_t group,
                            const struct assignment *assignment)
{
    if (strcmp(assignment->key, "ansible_group_priority") == 0)
        inventory->groups[group].priority = strtoll(assignment->value, NULL, 10);
    struct properties properties = add_variable(inventory, group, assignment);
    variables_merge(inventory, &inventory->groups[group].properties, &properties);
}

/* "web01:8140" is reached as "web01" is. An empty value undoes an inherited one. */
static const struct variable *effective(const struct inventory *inventory, uint32_t id,
                                        enum property property)
{
    const struct entry *entry = &inventory->entries[id];
    struct properties properties = inventory->entries[entry->without_port].properties;
    variables_merge(inventory, &properties, &entry->properties);
    const struct variable *variable = variable_at(inventory, properties.variable[property]);
    return variable && *variable->value ? variable : NULL;
}

/* 0 if its variable is not a port. */
static int port_of(const struct inventory *inventory, uint32_t id)
{
    if (inventory->entries[id].port)
        return inventory->entries[id].port;
    const struct variable *variable = effective(inventory, id, PROPERTY_PORT);
    if (!variable)
        return inventory->port;
    struct error unused;
    int64_t port;
    return units_number(variable->value, 1, UINT16_MAX, &port, &unused) ? (int)port : 0;
}

uint32_t variables_identity(const struct inventory *inventory, uint32_t id)
{
    const struct entry *entry = &inventory->entries[id];
    return entry->port && entry->port == port_of(inventory, entry->without_port)
               ? entry->without_port
               : id;
}

static bool read_name(const char *value, char **out, struct error *error)
{
    struct hostname name;
    if (!hostname_parse(value, NULL, &name, error))
        return false;
    if (name.port)
        return error_set(error, "\"%.100s\" has a port; give that as port=%d", value, name.port);
    *out = xstrdup(name.host);
    return true;
}

static bool apply(const struct variable *variable, struct host *host, struct error *error)
{
    const char *value = variable->value;
    if (strstr(value, "{{") || strstr(value, "{%"))
        return error_set(error, "\"%.100s\" is a template, which only Ansible can fill", value);
    if (strcmp(value, VARIABLES_ENCRYPTED) == 0)
        return error_set(error, "it is encrypted, and only Ansible can read it");
    switch (variable->key->property) {
    case PROPERTY_ADDRESS:
        return read_name(value, &host->address, error);
    case PROPERTY_CERTNAME:
        return read_name(value, &host->certname, error);
    case PROPERTY_PORT:
        return host->port || error_set(error, "\"%.100s\" is not a number from 1 to 65535", value);
    case PROPERTY_VIA:
        return via_parse(value, &host->via, error);
    case PROPERTY_PROXY:
        host->proxy = xstrdup(value);
    }
    return true;
}

/* The problem does not name the host, so that a report can fold the hosts that share it. */
static char *describe_problem(const struct variable *variable, const struct error *error)
{
    char *text = xasprintf("%s: %s: %s", variable->place, variable->key->name, error->text);
    struct buffer escaped = {0};
    text_escape(&escaped, text, strlen(text), "");
    free(text);
    return buffer_take(&escaped);
}

void variables_describe(const struct inventory *inventory, uint32_t id, struct host *host)
{
    const struct entry *entry = &inventory->entries[id];
    *host = (struct host){
        .name = xstrdup(inventory_host_name(inventory, id)),
        .port = port_of(inventory, id),
        .via = entry->online ? VIA_BROKER : VIA_UNSTATED,
    };
    for (enum property property = 0; property < PROPERTY_COUNT; property++) {
        const struct variable *variable = effective(inventory, id, property);
        struct error error;
        if (variable && !(property == PROPERTY_PORT && entry->port) &&
            !apply(variable, host, &error) && !host->problem)
            host->problem = describe_problem(variable, &error);
    }
    if (!host->port)
        host->port = inventory->port;

    /* An address has no port and no final dot, and a certificate's name has no zone either. */
    const char *name = inventory_host_name(inventory, entry->without_port);
    size_t length = strlen(name) - text_ends(name, ".");
    if (!host->address && length != strlen(host->name))
        host->address = xstrndup(name, length);
    if (strchr(name, '%'))
        length = strcspn(name, "%");
    if (!host->certname && length != strlen(host->name))
        host->certname = xstrndup(name, length);
}

void variables_free(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->variable_count; i++) {
        free(inventory->variables[i].value);
        free(inventory->variables[i].place);
    }
    free(inventory->variables);
}
