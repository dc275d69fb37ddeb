/*
 * ClusterShell's groups. Each is defined by an expression such as "@compute!node[1-4]", which may
 * name groups that come later or in other files. So reading only stores the definitions.
 *
 * A group of the YAML source "racks" is "racks:NAME". The flat file is the source "local", whose
 * groups have no prefix, except that its "all" and "ungrouped" are kept apart from the inventory's.
 */
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "trigger/targets/expression.h"
#include "trigger/targets/formats.h"
#include "trigger/targets/groups.h"
#include "trigger/targets/hostlist.h"

#define LOCAL "local"
#define REFERENCE_DEPTH_MAX 100

struct reader {
    struct inventory *inventory;
    const char *name;
    bool is_certain; /* by what the caller knows, or by a range or a group in a value */
    bool has_list;   /* a group has several hosts */
    int first_line;  /* that has a host */
    int odd_line;    /* the first whose value does not look like hosts */
    /* Of the source that is being read: */
    const char *source;
    struct buffer every_group; /* "@a,@b," */
    bool has_all;
};

static char *full_name(const char *source, const char *group)
{
    if (strcmp(group, "*") == 0)
        group = "all";
    if (strcmp(source, LOCAL) == 0 && strcmp(group, "all") != 0 && strcmp(group, "ungrouped") != 0)
        return xstrdup(group);
    return xasprintf("%s:%s", source, group);
}

/* A group that is defined again goes on where it left off. */
static void define(struct reader *reader, const char *name, const char *expression, int line)
{
    uint32_t id = inventory_declare_group(reader->inventory, name);
    struct group *group = &reader->inventory->groups[id];
    if (!group->defined_at)
        group->defined_at = xasprintf("%s:%d", reader->name, line);
    if (expression[strspn(expression, ", \t\n")])
        buffer_printf(&group->definition, "%s,", expression);
}

/* Settings have this shape too, as in "server: ntp1" or "port: 22". */
static void examine(struct reader *reader, const char *name, const char *expression, int line)
{
    struct strlist words = {0};
    hostlist_split(expression, &words);
    bool is_setting = text_starts(name, "ansible_") || strcmp(name, "plugin") == 0;
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        reader->is_certain |= *word == '@' || (*word != '[' && strchr(word, '['));
        reader->has_list |= i > 0;
        if (!reader->first_line)
            reader->first_line = line;
        if (!reader->odd_line &&
            (is_setting || !hostname_is_likely(word) || hostname_is_number(word)))
            reader->odd_line = line;
    }
    strlist_free(&words);
}

static bool add_group(struct reader *reader, const char *name, const char *expression, int line,
                      struct error *error)
{
    if (!text_made_of(name, TEXT_ALNUM "._+-"))
        return error_at(error, reader->name, line, "\"%.100s\" is not a group's name", name);
    examine(reader, name, expression, line);
    char *full = full_name(reader->source, name);
    define(reader, full, expression, line);
    buffer_printf(&reader->every_group, "@%s,", full);
    reader->has_all |= strcmp(name, "all") == 0;
    free(full);
    return true;
}

/* A flat file's "all" says which of its hosts are in @all, as it does for clush -a. */
static void end_source(struct reader *reader, int line)
{
    bool is_local = strcmp(reader->source, LOCAL) == 0;
    const char *every_group = buffer_text(&reader->every_group);
    if (!is_local && !reader->has_all) {
        char *all = full_name(reader->source, "all");
        define(reader, all, every_group, line);
        free(all);
    }
    define(reader, "all", is_local && reader->has_all ? "@" LOCAL ":all" : every_group, line);
    buffer_free(&reader->every_group);
    reader->has_all = false;
}

static bool check_certain(const struct reader *reader, struct error *error)
{
    int doubtful_line =
        reader->odd_line || reader->has_list ? reader->odd_line : reader->first_line;
    return reader->is_certain || !doubtful_line ||
           error_at(error, reader->name, doubtful_line,
                    "this may be a group of hosts or a setting; if the file has ClusterShell's "
                    "groups, name it as clustershell:%s",
                    reader->name);
}

bool clustershell_read_flat(struct inventory *inventory, struct textfile *file, bool is_certain,
                            struct error *error)
{
    struct reader reader = {inventory, file->name, is_certain, .source = LOCAL};
    bool ok = true;
    for (char *line; ok && (line = textfile_next(file));) {
        line[strcspn(line, "#")] = '\0';
        const char *name = text_trim(strsep(&line, ":"));
        if (line)
            ok = add_group(&reader, name, text_trim(line), file->line, error);
        else if (*name)
            ok = error_at(error, file->name, file->line,
                          "expected \"group: hosts\", not \"%.100s\"", name);
    }
    end_source(&reader, 1);
    return ok && check_certain(&reader, error);
}

static bool add_yaml_item(struct reader *reader, const char *group, const yaml_node_t *item,
                          struct error *error)
{
    const char *text = yamlfile_text(item);
    if (!text)
        return error_at(error, reader->name, yamlfile_line(item),
                        "expected the hosts of \"%.100s\" as in ClusterShell, or \"hosts:\" as in "
                        "Ansible",
                        group);
    return (inventory_count_mentions(reader->inventory, 1 + strlen(text) / 16, error) ||
            error_at(error, reader->name, yamlfile_line(item), "%s", error->text)) &&
           add_group(reader, group, text, yamlfile_line(item), error);
}

static bool add_yaml_group(struct reader *reader, struct yamlfile *yaml,
                           const struct yamlfile_pair *group, struct error *error)
{
    const yaml_node_t *list = group->value;
    if (list->type != YAML_SEQUENCE_NODE)
        return add_yaml_item(reader, group->key, list, error);
    bool ok = add_group(reader, group->key, "", yamlfile_line(group->key_node), error);
    for (int *at = list->data.sequence.items.start; ok && at < list->data.sequence.items.top; at++)
        ok = add_yaml_item(reader, group->key, yaml_document_get_node(&yaml->document, *at), error);
    return ok;
}

bool clustershell_read_yaml(struct yamlfile *yaml, bool is_certain, struct error *error)
{
    struct reader reader = {
        .inventory = yaml->inventory, .name = yaml->name, .is_certain = is_certain};
    struct yamlfile_pairs sources;
    bool ok = yamlfile_pairs(yaml, yaml->root, &sources, error);
    for (size_t i = 0; ok && i < sources.count; i++) {
        int line = yamlfile_line(sources.items[i].key_node);
        struct yamlfile_pairs groups;
        reader.source = sources.items[i].key;
        ok = yamlfile_pairs(yaml, sources.items[i].value, &groups, error);
        if (ok && !text_made_of(reader.source, TEXT_ALNUM "._+-"))
            ok = error_at(error, yaml->name, line, "\"%.100s\" is not a group source's name",
                          reader.source);
        for (size_t j = 0; ok && j < groups.count; j++)
            ok = add_yaml_group(&reader, yaml, &groups.items[j], error);
        end_source(&reader, line);
        free(groups.items);
    }
    free(sources.items);
    return ok && check_certain(&reader, error);
}

/* One group whose definition is being evaluated. */
struct evaluation {
    struct inventory *inventory;
    uint32_t group;
    const struct evaluation *referrer; /* or NULL */
    int depth;
    bool *located; /* the error has its place, which is that of the innermost definition */
};

static bool evaluate(struct evaluation *evaluation, struct error *error);

/* "@web" is a group of the same source, and "@racks:r1" one of another. */
static char *referred_name(const struct evaluation *evaluation, const char *reference)
{
    if (evaluation->group == GROUP_ALL)
        return xstrdup(reference); /* end_source() wrote these in full */
    const char *own = inventory_group_name(evaluation->inventory, evaluation->group);
    const char *colon = strchr(reference, ':');
    const char *qualified = colon ? reference : strchr(own, ':') ? own : LOCAL;
    char *source = xstrndup(qualified, strcspn(qualified, ":"));
    char *name = full_name(source, colon ? colon + 1 : reference);
    free(source);
    return name;
}

static bool evaluate_referred(const struct evaluation *referrer, uint32_t group,
                              struct error *error)
{
    struct evaluation inner = {referrer->inventory, group, referrer, referrer->depth + 1,
                               referrer->located};
    for (const struct evaluation *outer = referrer; outer; outer = outer->referrer)
        if (outer->group == group)
            return error_set(error, "the group \"%.100s\" is defined by way of itself",
                             inventory_group_name(inner.inventory, group));
    if (inner.depth > REFERENCE_DEPTH_MAX)
        return error_set(error, "groups refer to groups more than %d deep", REFERENCE_DEPTH_MAX);
    return evaluate(&inner, error);
}

/* Another source may have given the group children that are still to be evaluated. */
static bool add_referred(const char *reference, void *context, struct ids *hosts,
                         struct error *error)
{
    const struct evaluation *referrer = context;
    struct inventory *inventory = referrer->inventory;
    char *name = referred_name(referrer, reference);
    uint32_t top;
    struct ids groups = {0};
    bool ok =
        groups_find(inventory, name, &top, error) && groups_below(inventory, top, &groups, error);
    for (size_t i = 0; ok && i < groups.count; i++)
        ok = evaluate_referred(referrer, groups.items[i], error);
    free(groups.items);
    free(name);
    return ok && groups_members(inventory, top, hosts, error);
}

static bool evaluate(struct evaluation *evaluation, struct error *error)
{
    struct inventory *inventory = evaluation->inventory;
    struct group *group = &inventory->groups[evaluation->group];
    if (!group->definition.length)
        return true;
    struct expression_scope scope = {
        .inventory = inventory,
        .add_defined_group = add_referred,
        .context = evaluation,
    };
    struct ids hosts = {0};
    bool ok = expression_evaluate(&scope, group->definition.data, &hosts, error) &&
              inventory_add_to_group(inventory, evaluation->group, &hosts, error);
    if (!ok && !*evaluation->located)
        error_set(error, "%s: %s", group->defined_at, error->text);
    *evaluation->located = !ok;
    buffer_free(&group->definition);
    free(hosts.items);
    return ok;
}

bool clustershell_evaluate(struct inventory *inventory, struct error *error)
{
    bool located = false;
    for (uint32_t id = 0; id < inventory_group_count(inventory); id++)
        if (!evaluate(&(struct evaluation){inventory, id, NULL, 0, &located}, error))
            return false;
    return true;
}
