#include "trigger/targets/online.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "trigger/targets/variables.h"

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* The place among the sorted names of the one that this entry's certificate must have, or NULL. */
static char **find_certname(const struct inventory *inventory, uint32_t id,
                            const struct strlist *names)
{
    struct host host;
    variables_describe(inventory, id, &host);
    const char *certname = host_certname(&host);
    char **found =
        bsearch(&certname, names->items, names->count, sizeof *names->items, compare_names);
    host_free(&host);
    return found;
}

/* For a name that the inventory does not have. */
static void add_unlisted(struct inventory *inventory, const struct strlist *names, char **name,
                         struct ids *members)
{
    struct error unused;
    struct ids added = {0};
    if (text_made_of(*name, TEXT_ALNUM ".-_") &&
        inventory_add_name(inventory, *name, PORT_IS_OURS, &added, &unused) &&
        find_certname(inventory, added.items[0], names) == name)
        ids_add(members, added.items[0]);
    else
        inventory_warn(inventory,
                       "@" ONLINE_GROUP " leaves out \"%.100s\": no host of the inventory has that "
                       "certname, and it is no host's name",
                       *name);
    free(added.items);
}

static void find_members(struct inventory *inventory, const struct strlist *names,
                         struct ids *members)
{
    bool *listed = xcalloc(names->count, sizeof *listed);
    for (uint32_t id = 0; id < inventory->names.names.count; id++) {
        char **name = inventory->entries[id].listed ? find_certname(inventory, id, names) : NULL;
        if (!name)
            continue;
        listed[name - names->items] = true;
        ids_add(members, id);
    }
    for (size_t i = 0; i < names->count; i++)
        if (!listed[i])
            add_unlisted(inventory, names, &names->items[i], members);
    free(listed);
}

bool online_load(struct inventory *inventory, const struct online_source *source,
                 struct error *error)
{
    struct strlist names = {0};
    struct ids members = {0};
    bool ok = source->list(source->context, &names, error) ||
              error_set(error, "@" ONLINE_GROUP ": %s", error->text);
    if (ok && names.count) {
        qsort(names.items, names.count, sizeof *names.items, compare_names);
        find_members(inventory, &names, &members);
    }
    for (size_t i = 0; i < members.count; i++)
        inventory->entries[members.items[i]].online = true;
    if (ok) {
        uint32_t group = inventory_declare_group(inventory, ONLINE_GROUP);
        inventory->groups[group].hosts = members;
    }
    strlist_free(&names);
    return ok;
}
