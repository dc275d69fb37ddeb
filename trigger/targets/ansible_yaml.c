/* Ansible's YAML inventory: groups, each with mappings of "hosts", "children" and "vars". */
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "trigger/targets/formats.h"
#include "trigger/targets/hostlist.h"
#include "trigger/targets/variables.h"

struct reader {
    struct yamlfile *yaml;
    struct inventory *inventory;
    const yaml_node_t **body_read; /* for each key's node: aliases can repeat a group without end */
    int depth;
};

typedef bool entry_reader(struct reader *reader, uint32_t group, const struct yamlfile_pair *entry,
                          struct error *error);

static struct assignment assignment_of(const struct yamlfile_pair *variable, const char *place)
{
    const char *text = yamlfile_text(variable->value);
    if (strcmp((const char *)variable->value->tag, "!vault") == 0)
        text = VARIABLES_ENCRYPTED;
    return (struct assignment){variable->key, text ? text : "[...]", place};
}

static char *place_of(const struct reader *reader, const struct yamlfile_pair *pair)
{
    return xasprintf("%s:%d", reader->yaml->name, yamlfile_line(pair->key_node));
}

static bool read_variable(struct reader *reader, uint32_t group,
                          const struct yamlfile_pair *variable, struct error *error UNUSED)
{
    if (!variable->value)
        return true;
    char *place = place_of(reader, variable);
    struct assignment assignment = assignment_of(variable, place);
    variables_set_on_group(reader->inventory, group, &assignment);
    free(place);
    return true;
}

static entry_reader *reader_for(const char *section);

static bool read_host(struct reader *reader, uint32_t group, const struct yamlfile_pair *host,
                      struct error *error)
{
    if (reader_for(host->key)) {
        inventory_warn(reader->inventory,
                       "%s:%d: skipping \"%s\", which is indented as if it were a host",
                       reader->yaml->name, yamlfile_line(host->key_node), host->key);
        return true;
    }
    struct ids hosts = {0};
    struct yamlfile_pairs variables = {0};
    bool ok = (inventory_add_pattern(reader->inventory, hostlist_without_login(host->key),
                                     PORT_IS_SSH, &hosts, error) &&
               inventory_add_members(reader->inventory, group, &hosts, error)) ||
              yamlfile_locate(reader->yaml, host->key_node, error);
    ok = ok && yamlfile_pairs(reader->yaml, host->value, &variables, error);
    for (size_t i = 0; ok && i < variables.count; i++) {
        char *place = place_of(reader, &variables.items[i]);
        struct assignment assignment = assignment_of(&variables.items[i], place);
        variables_set_on_hosts(reader->inventory, &hosts, &assignment);
        free(place);
    }
    free(variables.items);
    free(hosts.items);
    return ok;
}

static bool read_group(struct reader *reader, uint32_t parent, const struct yamlfile_pair *group,
                       struct error *error);

static entry_reader *reader_for(const char *section)
{
    if (strcmp(section, "hosts") == 0)
        return read_host;
    if (strcmp(section, "children") == 0)
        return read_group;
    return strcmp(section, "vars") == 0 ? read_variable : NULL;
}

static bool read_section(struct reader *reader, uint32_t group, const struct yamlfile_pair *section,
                         struct error *error)
{
    entry_reader *read_entry = reader_for(section->key);
    if (!read_entry) {
        inventory_warn(reader->inventory,
                       "%s:%d: skipping \"%.100s\": a group has only hosts, children and vars",
                       reader->yaml->name, yamlfile_line(section->key_node), section->key);
        return true;
    }
    /* A single entry needs no colon. */
    const char *single = yamlfile_text(section->value);
    if (single && *single)
        return read_entry(reader, group, &(struct yamlfile_pair){single, section->value, NULL},
                          error);
    struct yamlfile_pairs entries;
    bool ok = yamlfile_pairs(reader->yaml, section->value, &entries, error);
    for (size_t i = 0; ok && i < entries.count; i++)
        ok = read_entry(reader, group, &entries.items[i], error);
    free(entries.items);
    return ok;
}

/* At the top of the file, `parent` is GROUP_ALL. */
static bool read_group(struct reader *reader, uint32_t parent, const struct yamlfile_pair *group,
                       struct error *error)
{
    struct yamlfile *yaml = reader->yaml;
    if (group->value && group->value->type != YAML_MAPPING_NODE &&
        !yamlfile_is_null(group->value)) {
        inventory_warn(reader->inventory, "%s:%d: skipping \"%.100s\", which is not a group",
                       yaml->name, yamlfile_line(group->key_node), group->key);
        return true;
    }
    if (!inventory_check_group_name(group->key, error))
        return yamlfile_locate(yaml, group->key_node, error);
    uint32_t id = inventory_declare_group(reader->inventory, group->key);
    if (parent != GROUP_ALL)
        ids_add(&reader->inventory->groups[parent].children, id);
    const yaml_node_t **read = &reader->body_read[yamlfile_node_number(yaml, group->key_node)];
    if (*read == group->value)
        return true;
    *read = group->value;
    if (reader->depth == YAMLFILE_DEPTH_MAX)
        return error_at(error, yaml->name, yamlfile_line(group->key_node),
                        "more than %d groups deep", YAMLFILE_DEPTH_MAX);
    struct yamlfile_pairs sections;
    bool ok = yamlfile_pairs(yaml, group->value, &sections, error);
    reader->depth++;
    for (size_t i = 0; ok && i < sections.count; i++)
        ok = read_section(reader, id, &sections.items[i], error);
    reader->depth--;
    free(sections.items);
    return ok;
}

bool ansible_is_yaml(struct yamlfile *yaml)
{
    struct yamlfile_pairs groups;
    struct error unused; /* whichever reader is chosen meets the same fault */
    bool found = false;
    yamlfile_pairs(yaml, yaml->root, &groups, &unused);
    for (size_t i = 0; !found && i < groups.count; i++) {
        struct yamlfile_pairs sections;
        yamlfile_pairs(yaml, groups.items[i].value, &sections, &unused);
        found =
            strcmp(groups.items[i].key, "all") == 0 || strcmp(groups.items[i].key, "plugin") == 0;
        for (size_t j = 0; j < sections.count; j++)
            found |= reader_for(sections.items[j].key) != NULL;
        free(sections.items);
    }
    free(groups.items);
    return found;
}

bool ansible_read_yaml(struct yamlfile *yaml, struct error *error)
{
    struct reader reader = {yaml, yaml->inventory,
                            xcalloc(yamlfile_node_count(yaml), sizeof(yaml_node_t *)), 0};
    struct yamlfile_pairs groups;
    bool ok = yamlfile_pairs(yaml, yaml->root, &groups, error);
    for (size_t i = 0; ok && i < groups.count; i++) {
        const struct yamlfile_pair *group = &groups.items[i];
        if (strcmp(group->key, "plugin") == 0 && group->value->type == YAML_SCALAR_NODE &&
            !yamlfile_is_null(group->value))
            ok = error_at(error, yaml->name, yamlfile_line(group->key_node),
                          "this configures a plugin of Ansible; use a program that runs "
                          "\"ansible-inventory -i %s --list\"",
                          yaml->name);
        else
            ok = read_group(&reader, GROUP_ALL, group, error);
    }
    free(groups.items);
    free(reader.body_read);
    return ok;
}
