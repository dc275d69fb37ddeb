/* Ansible's JSON inventory: {"web": {"hosts": [], "children": [], "vars": {}}, "_meta": {...}}. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "trigger/targets/formats.h"
#include "trigger/targets/hostlist.h"
#include "trigger/targets/variables.h"

struct parser {
    struct inventory *inventory;
    const char *source;
    json_t *host_variables;
};

/* ansible-inventory wraps text that it did not write itself as {"__ansible_unsafe": "text"}. */
static const char *text_of(const json_t *value)
{
    const json_t *wrapped = json_object_get(value, "__ansible_unsafe");
    return json_string_value(wrapped ? wrapped : value);
}

/* Sets them on `hosts`, or on `group` when that is NULL. */
static bool set_variables(const struct parser *parser, json_t *variables, const struct ids *hosts,
                          uint32_t group, struct error *error)
{
    const char *key;
    json_t *value;
    if (variables && !json_is_object(variables) && !json_is_null(variables))
        return error_set(error, "variables must be an object");
    json_object_foreach (variables, key, value) {
        const char *text = json_is_null(value) ? "" : text_of(value);
        char *dumped = text ? NULL : json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
        struct assignment assignment = {key, text ? text : dumped, parser->source};
        if (!assignment.value)
            return error_set(error, "cannot read the variable \"%.100s\"", key);
        if (hosts)
            variables_set_on_hosts(parser->inventory, hosts, &assignment);
        else
            variables_set_on_group(parser->inventory, group, &assignment);
        free(dumped);
    }
    return true;
}

static bool add_host(const struct parser *parser, uint32_t group, const char *name,
                     struct error *error)
{
    struct ids host = {0};
    bool ok = inventory_add_name(parser->inventory, hostlist_without_login(name), PORT_IS_SSH,
                                 &host, error) &&
              inventory_add_members(parser->inventory, group, &host, error) &&
              set_variables(parser, json_object_get(parser->host_variables, name), &host, 0, error);
    /* Once is enough, however many groups the host is in. */
    json_object_del(parser->host_variables, name);
    free(host.items);
    return ok;
}

static bool add_child(const struct parser *parser, uint32_t group, const char *name,
                      struct error *error)
{
    if (!inventory_check_group_name(name, error))
        return false;
    /* ansible-inventory leaves out empty groups but still lists them as children. */
    uint32_t child = inventory_declare_group(parser->inventory, name);
    ids_add(&parser->inventory->groups[group].children, child);
    return true;
}

typedef bool adder(const struct parser *parser, uint32_t group, const char *name,
                   struct error *error);

static bool add_each(const struct parser *parser, uint32_t group, const json_t *names, adder *add,
                     struct error *error)
{
    bool is_list = !names || json_is_array(names);
    for (size_t i = 0; is_list && i < json_array_size(names); i++) {
        const char *name = text_of(json_array_get(names, i));
        is_list = name;
        if (name && !add(parser, group, name, error))
            return false;
    }
    return is_list || error_set(error, "hosts and children must be lists of names");
}

static bool read_group(const struct parser *parser, const char *name, json_t *body,
                       struct error *error)
{
    if (!inventory_check_group_name(name, error))
        return false;
    uint32_t group = inventory_declare_group(parser->inventory, name);
    if (!json_is_object(body))
        return add_each(parser, group, body, add_host, error);
    json_t *hosts = json_object_get(body, "hosts");
    json_t *children = json_object_get(body, "children");
    json_t *variables = json_object_get(body, "vars");
    /* An old short form: one host of the group's name, and its variables. */
    if (!hosts && !children && !variables && json_object_size(body))
        return add_host(parser, group, name, error) &&
               set_variables(parser, body, NULL, group, error);
    return add_each(parser, group, hosts, add_host, error) &&
           add_each(parser, group, children, add_child, error) &&
           set_variables(parser, variables, NULL, group, error);
}

/* Ansible also takes its YAML inventory in the form of JSON. There hosts are keys, not a list. */
static bool has_yaml_shape(json_t *top)
{
    const char *name;
    json_t *body;
    json_object_foreach (top, name, body)
        if (json_is_object(json_object_get(body, "hosts")) ||
            json_is_object(json_object_get(body, "children")))
            return true;
    return false;
}

static bool read_as_yaml(struct inventory *inventory, const struct textfile *file,
                         struct error *error)
{
    struct yamlfile yaml;
    if (!yamlfile_open(&yaml, inventory, file, error))
        return false;
    bool ok = ansible_read_yaml(&yaml, error);
    yamlfile_close(&yaml);
    return ok;
}

bool ansible_read_json(struct inventory *inventory, const struct textfile *file,
                       struct error *error)
{
    json_error_t problem;
    json_t *top = json_loads(file->text, 0, &problem);
    if (!top)
        return error_at(error, file->name, problem.line, "bad JSON: %s", problem.text);
    if (has_yaml_shape(top)) {
        json_decref(top);
        return read_as_yaml(inventory, file, error);
    }
    struct parser parser = {inventory, file->name,
                            json_object_get(json_object_get(top, "_meta"), "hostvars")};
    const char *name;
    json_t *body;
    bool ok = true;
    if (json_is_array(top) && !add_each(&parser, GROUP_ALL, top, add_host, error))
        ok = error_set(error, "%s: %s", file->name, error->text);
    json_object_foreach (top, name, body) {
        if (strcmp(name, "_meta") != 0 && !read_group(&parser, name, body, error)) {
            ok = error_set(error, "%s: group \"%.100s\": %s", file->name, name, error->text);
            break;
        }
    }
    json_decref(top);
    return ok;
}
