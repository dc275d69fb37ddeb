#include "trigger/targets/variables.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/units.h"

#define OWN_BY_HOST UINT32_MAX

struct key {
    const char *name;
    enum field field;
};

/* An earlier key beats a later one wherever each is set, so rouse_* can mend a clash anywhere. */
static const struct key keys[] = {
    {"rouse_address", FIELD_ADDRESS},   {"address", FIELD_ADDRESS},
    {"ansible_host", FIELD_ADDRESS},    {"ansible_ssh_host", FIELD_ADDRESS},
    {"rouse_certname", FIELD_CERTNAME}, {"certname", FIELD_CERTNAME},
    {"rouse_port", FIELD_PORT},         {"port", FIELD_PORT},
    {"rouse_proxy", FIELD_PROXY},       {"proxy", FIELD_PROXY},
};

struct variable {
    const struct key *key;
    char *value;
    char *place;
    uint32_t group; /* or OWN_BY_HOST */
};

static const struct key *find_key(const struct assignment *assignment)
{
    /* Ansible's own manual has proxy=proxy.atlanta.example.com, a variable for playbooks. */
    if (strcmp(assignment->key, "proxy") == 0 && strncasecmp(assignment->value, "sock", 4) != 0 &&
        strcasecmp(assignment->value, "none") != 0)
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
static bool beats(const struct inventory *inventory, const struct variable *challenger,
                  const struct variable *holder)
{
    if (!challenger || !holder)
        return challenger;
    if (challenger->key != holder->key)
        return challenger->key < holder->key;
    if (challenger->group == holder->group)
        return challenger > holder;
    if (challenger->group == OWN_BY_HOST || holder->group == OWN_BY_HOST)
        return challenger->group == OWN_BY_HOST;
    const struct group *a = &inventory->groups[challenger->group];
    const struct group *b = &inventory->groups[holder->group];
    if (a->depth != b->depth)
        return a->depth > b->depth;
    if (a->priority != b->priority)
        return a->priority > b->priority;
    char *const *names = inventory->group_names.names.items;
    return strcmp(names[challenger->group], names[holder->group]) > 0;
}

void variables_merge(const struct inventory *inventory, struct fields *into,
                     const struct fields *from)
{
    for (size_t i = 0; i < FIELD_COUNT; i++)
        if (beats(inventory, variable_at(inventory, from->variable[i]),
                  variable_at(inventory, into->variable[i])))
            into->variable[i] = from->variable[i];
}

static struct fields add_variable(struct inventory *inventory, uint32_t group,
                                  const struct assignment *assignment)
{
    struct fields fields = {0};
    const struct key *key = find_key(assignment);
    if (key) {
        struct variable added = {key, xstrdup(assignment->value), xstrdup(assignment->place),
                                 group};
        *ARRAY_PUSH(inventory->variables, inventory->variable_count) = added;
        fields.variable[key->field] = (uint32_t)inventory->variable_count;
    }
    return fields;
}

void variables_set_on_hosts(struct inventory *inventory, const struct ids *hosts,
                            const struct assignment *assignment)
{
    size_t before = inventory->variable_count;
    struct fields fields = add_variable(inventory, OWN_BY_HOST, assignment);
    for (size_t i = 0; inventory->variable_count > before && i < hosts->count; i++)
        variables_merge(inventory, &inventory->entries[hosts->items[i]].fields, &fields);
}

void variables_set_on_group(struct inventory *inventory, uint32_t group,
                            const struct assignment *assignment)
{
    if (strcmp(assignment->key, "ansible_group_priority") == 0)
        inventory->groups[group].priority = strtoll(assignment->value, NULL, 10);
    struct fields fields = add_variable(inventory, group, assignment);
    variables_merge(inventory, &inventory->groups[group].fields, &fields);
}

/* "web01:8140" is reached as "web01" is. An empty value undoes an inherited one. */
static const struct variable *in_force(const struct inventory *inventory, uint32_t id,
                                       enum field field)
{
    const struct entry *entry = &inventory->entries[id];
    struct fields fields = inventory->entries[entry->bare].fields;
    variables_merge(inventory, &fields, &entry->fields);
    const struct variable *variable = variable_at(inventory, fields.variable[field]);
    return variable && *variable->value ? variable : NULL;
}

int variables_port(const struct inventory *inventory, uint32_t id)
{
    if (inventory->entries[id].port)
        return inventory->entries[id].port;
    const struct variable *variable = in_force(inventory, id, FIELD_PORT);
    if (!variable)
        return inventory->port;
    struct error unused;
    int64_t port;
    return units_number(variable->value, 1, UINT16_MAX, &port, &unused) ? (int)port : 0;
}

static bool blame(const struct variable *variable, const struct host *host, struct error *error)
{
    return error_set(error, "%s: %s of %s: %s", variable->place, variable->key->name, host->name,
                     error->text);
}

static bool read_name(const char *value, char **out, struct error *error)
{
    struct name name;
    if (strstr(value, "{{"))
        return error_set(error, "\"%.100s\" is a template, which only Ansible can fill", value);
    if (!name_parse(value, NULL, &name, error))
        return false;
    if (name.port)
        return error_set(error, "\"%.100s\" has a port; give that as port=%d", value, name.port);
    *out = xstrdup(name.host);
    return true;
}

bool variables_describe(const struct inventory *inventory, uint32_t id, struct host *host,
                        struct error *error)
{
    const struct variable *address = in_force(inventory, id, FIELD_ADDRESS);
    const struct variable *certname = in_force(inventory, id, FIELD_CERTNAME);
    const struct variable *port = in_force(inventory, id, FIELD_PORT);
    const struct variable *proxy = in_force(inventory, id, FIELD_PROXY);
    *host = (struct host){
        .name = xstrdup(inventory->names.names.items[id]),
        .proxy = proxy ? xstrdup(proxy->value) : NULL,
        .port = variables_port(inventory, id),
    };
    if (port && !host->port) {
        error_set(error, "\"%.100s\" is not a number from 1 to 65535", port->value);
        return blame(port, host, error);
    }
    if (address && !read_name(address->value, &host->address, error))
        return blame(address, host, error);
    if (certname && !read_name(certname->value, &host->certname, error))
        return blame(certname, host, error);

    const char *bare = inventory->names.names.items[inventory->entries[id].bare];
    bool rooted = text_ends(bare, ".");
    if (inventory->entries[id].port || rooted) {
        if (!host->address)
            host->address = xstrndup(bare, strlen(bare) - rooted);
        if (!host->certname)
            host->certname = xstrndup(bare, strlen(bare) - rooted);
    }
    return true;
}

void variables_free(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->variable_count; i++) {
        free(inventory->variables[i].value);
        free(inventory->variables[i].place);
    }
    free(inventory->variables);
}
