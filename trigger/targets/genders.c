/*
 * The genders file of pdsh and nodeattr: "web[1-4] web,rack=3". An attribute is a group, and one
 * with a value is also the group "rack:3".
 */
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "trigger/targets/formats.h"
#include "trigger/targets/range.h"
#include "trigger/targets/variables.h"

#define BLANKS " \t"

struct reader {
    struct inventory *inventory;
    const struct textfile *file;
    struct ids everyone;
    bool has_all; /* an attribute says who is in @all */
};

/* "%n" stands for the node's name, and "%%" for "%". */
static char *substitute(const char *value, const char *node)
{
    struct buffer out = {0};
    for (; *value; value++) {
        if (text_starts(value, "%n"))
            buffer_add_text(&out, node);
        else
            buffer_add_char(&out, *value);
        value += text_starts(value, "%n") || text_starts(value, "%%");
    }
    return buffer_take(&out);
}

struct attribute {
    struct reader *reader;
    const char *name;
    const char *value; /* or NULL */
};

static bool add_attribute(const char *node, void *context, struct error *error)
{
    const struct attribute *attribute = context;
    struct inventory *inventory = attribute->reader->inventory;
    struct ids host = {0};
    bool ok = inventory_add_name(inventory, node, PORT_IS_OURS, &host, error);
    if (ok && !attribute->name)
        ids_add(&attribute->reader->everyone, host.items[0]);
    else if (ok)
        ok = inventory_add_to_label(inventory, attribute->name, NULL, &host, error);
    if (ok && attribute->value && *attribute->value) {
        char *value = substitute(attribute->value, node);
        variables_set_own(inventory, &host, attribute->name, value, attribute->reader->file->name,
                          attribute->reader->file->line);
        ok = inventory_add_to_label(inventory, attribute->name, value, &host, error);
        free(value);
    }
    free(host.items);
    return ok;
}

static bool add_to_nodes(const char *nodes, struct attribute *attribute, struct error *error)
{
    bool ok = true;
    while (ok && *(nodes += strspn(nodes, ","))) {
        char *pattern = xstrndup(nodes, range_span(nodes, ","));
        ok = range_expand(pattern, attribute->reader->inventory->limit, add_attribute, attribute,
                          error);
        nodes += strlen(pattern);
        free(pattern);
    }
    return ok;
}

static bool read_attribute(struct reader *reader, const char *nodes, char *text,
                           struct error *error)
{
    if (strpbrk(text, BLANKS))
        return error_set(error, "\"%.100s\" has a blank; genders has commas between attributes",
                         text);
    const char *name = strsep(&text, "=");
    if (!*name)
        return !text || error_set(error, "the value \"%.100s\" has no attribute", text);
    reader->has_all |= strcmp(name, "all") == 0;
    return textfile_check_typing(name, error) &&
           add_to_nodes(nodes, &(struct attribute){reader, name, text}, error);
}

static bool read_line(struct reader *reader, char *nodes, struct error *error)
{
    nodes[strcspn(nodes, "#")] = '\0';
    char *attributes = nodes + range_span(nodes, BLANKS);
    if (*attributes)
        *attributes++ = '\0';
    if (text_ends(nodes, ",") && *text_trim(attributes))
        return error_set(error, "a blank follows \"%.100s\"; genders has none between hosts",
                         nodes);
    bool ok = add_to_nodes(nodes, &(struct attribute){.reader = reader}, error);
    while (ok && attributes)
        ok = read_attribute(reader, nodes, text_trim(strsep(&attributes, ",")), error);
    return ok;
}

bool genders_read(struct inventory *inventory, struct textfile *file, struct error *error)
{
    struct reader reader = {.inventory = inventory, .file = file};
    bool ok = true;
    for (char *line; ok && (line = textfile_next(file));)
        ok = read_line(&reader, line, error) ||
             error_at(error, file->name, file->line, "%s", error->text);
    ok = ok && inventory_add_to_group(inventory, reader.has_all ? GROUP_UNGROUPED : GROUP_ALL,
                                      &reader.everyone, error);
    free(reader.everyone.items);
    return ok;
}
