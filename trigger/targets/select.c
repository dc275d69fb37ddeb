#include "trigger/targets/select.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "trigger/targets/expression.h"
#include "trigger/targets/groups.h"
#include "trigger/targets/set.h"
#include "trigger/targets/source.h"
#include "trigger/targets/variables.h"

#define DEFAULT_TIMEOUT_MS (30 * SECOND_MS)

/* Messages quote what a source printed, which may be a node's own text. */
static bool make_printable(struct error *error)
{
    struct buffer escaped = {0};
    text_escape(&escaped, error->text, strlen(error->text), "");
    error_set(error, "%s", buffer_text(&escaped));
    buffer_free(&escaped);
    return false;
}

static bool load_inventory(const struct selection *selection, struct inventory *inventory,
                           struct error *error)
{
    int64_t timeout_ms = selection->timeout_ms ? selection->timeout_ms : DEFAULT_TIMEOUT_MS;
    if (!inventory_init(inventory, selection->domain, selection->port, error))
        return false;
    for (size_t i = 0; i < selection->sources.count; i++)
        if (!source_load(inventory, selection->sources.items[i], timeout_ms, error))
            return false;
    return groups_resolve(inventory, error);
}

static bool evaluate_all(struct expression_scope *scope, const struct strlist *targets,
                         struct ids *hosts, struct error *error)
{
    for (size_t i = 0; i < targets->count; i++)
        if (!expression_evaluate(scope, targets->items[i], hosts, error))
            return false;
    return true;
}

static struct expression_scope scope_of(const struct selection *selection,
                                        struct inventory *inventory)
{
    return (struct expression_scope){
        .inventory = inventory,
        .has_sources = selection->sources.count > 0,
        .may_read_files = true,
        .warnings = selection->remarks,
    };
}

static bool leave_out(const struct selection *selection, struct expression_scope *scope,
                      struct set *chosen, struct error *error)
{
    struct ids excluded = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < selection->excluded.count; i++) {
        const char *text = selection->excluded.items[i];
        struct ids these = {0};
        ok = expression_evaluate(scope, text, &these, error);
        if (ok)
            expression_check_exclusion(scope, text, chosen, &these);
        for (size_t at = 0; at < these.count; at++)
            ids_add(&excluded, these.items[at]);
        free(these.items);
    }
    ok = ok && set_exclude(chosen, &excluded, error);
    free(excluded.items);
    return ok && (set_count(chosen) || error_set(error, "no targets: -x leaves out every host"));
}

static bool choose(const struct selection *selection, struct inventory *inventory,
                   struct ids *chosen, struct error *error)
{
    struct expression_scope scope = scope_of(selection, inventory);
    if (!selection->targets.count)
        return error_set(error, "no targets: name hosts or a @group");
    if (!evaluate_all(&scope, &selection->targets, chosen, error))
        return false;
    if (!chosen->count)
        return error_set(error, "no targets: \"%.100s\"%s selects no host",
                         selection->targets.items[0],
                         selection->targets.count > 1 ? ", like the rest," : "");
    struct set *set = set_new(inventory);
    set_add(set, chosen);
    bool ok =
        set_count(set) <= inventory->limit ||
        error_set(error, "the targets are more than the limit of %zu hosts", inventory->limit);
    ok = ok && leave_out(selection, &scope, set, error);
    chosen->count = 0;
    set_list(set, chosen);
    set_free(set);
    return ok;
}

bool select_hosts(const struct selection *selection, struct hosts *hosts, struct error *error)
{
    struct inventory inventory;
    struct ids chosen = {0};
    *hosts = (struct hosts){0};
    bool ok = load_inventory(selection, &inventory, error) &&
              choose(selection, &inventory, &chosen, error);
    for (size_t i = 0; ok && i < chosen.count; i++)
        ok = variables_describe(&inventory, chosen.items[i], ARRAY_PUSH(hosts->items, hosts->count),
                                error);
    free(chosen.items);
    inventory_free(&inventory);
    if (!ok)
        hosts_free(hosts);
    return ok || make_printable(error);
}

bool select_among(const struct selection *selection, const struct hosts *known, struct hosts *hosts,
                  struct error *error)
{
    struct selection narrowing = *selection;
    if (!selection->excluded.count)
        narrowing.sources.count = 0; /* a broken inventory must not stand in the way */
    struct inventory inventory;
    struct expression_scope scope = scope_of(&narrowing, &inventory);
    struct ids all = {0};
    bool ok = load_inventory(&narrowing, &inventory, error);
    for (size_t i = 0; ok && i < known->count; i++)
        ok = inventory_add_name(&inventory, known->items[i].name, PORT_IS_OURS, &all, error);
    struct set *kept = set_new(&inventory);
    set_add(kept, &all);
    ok = ok && leave_out(&narrowing, &scope, kept, error);
    *hosts = (struct hosts){0};
    for (size_t i = 0; ok && i < all.count; i++)
        if (set_has(kept, all.items[i]))
            hosts_add(hosts, &known->items[i]);
    free(all.items);
    set_free(kept);
    inventory_free(&inventory);
    return ok || make_printable(error);
}

bool select_group_names(const struct selection *selection, struct strlist *names,
                        struct error *error)
{
    struct inventory inventory;
    bool ok = load_inventory(selection, &inventory, error);
    for (uint32_t id = 0; ok && id < inventory.group_names.names.count; id++) {
        const char *name = inventory.group_names.names.items[id];
        /* These go to a shell's completion, which may expand them. */
        if (text_made_of(name, TEXT_ALNUM "._:+-") &&
            (id != GROUP_UNGROUPED || inventory.groups[id].hosts.count))
            strlist_add(names, name);
    }
    strlist_sort(names);
    inventory_free(&inventory);
    return ok || make_printable(error);
}
