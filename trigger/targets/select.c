#include "trigger/targets/select.h"

#include <stdlib.h>
#include <string.h>

#include "build_settings.h"
#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "trigger/targets/detect.h"
#include "trigger/targets/expression.h"
#include "trigger/targets/groups.h"
#include "trigger/targets/query.h"
#include "trigger/targets/set.h"
#include "trigger/targets/source.h"
#include "trigger/targets/variables.h"

#define DEFAULT_TIMEOUT_MS (30 * SECOND_MS)
/* For named hosts a source has at most an address to add, and its saved answer will do for that. */
#define NAMED_HOSTS_PATIENCE_MS (2 * SECOND_MS)
#define STOCK_QUERY_PROGRAM ROUSE_DATADIR "/inventory/puppetdb"

/* Messages quote what a source printed, which may be a node's own text. */
static bool make_printable(struct error *error)
{
    struct buffer escaped = {0};
    text_escape(&escaped, error->text, strlen(error->text), "");
    error_set(error, "%s", buffer_text(&escaped));
    buffer_free(&escaped);
    return false;
}

static int64_t timeout_of(const struct selection *selection)
{
    return selection->timeout_ms ? selection->timeout_ms : DEFAULT_TIMEOUT_MS;
}

/* A file or standard input may name groups too. */
static bool may_name_groups(const struct strlist *targets)
{
    for (size_t i = 0; i < targets->count; i++)
        if (strpbrk(targets->items[i], "@^") || text_ends(targets->items[i], "-"))
            return true;
    return false;
}

static bool load_inventory(const struct selection *selection, struct inventory *inventory,
                           struct error *error)
{
    struct source_settings settings = {timeout_of(selection), timeout_of(selection),
                                       selection->cache_ms, selection->state_dir};
    if ((selection->targets.count || selection->queries.count) &&
        !may_name_groups(&selection->targets) && !may_name_groups(&selection->excluded) &&
        settings.patience_ms > NAMED_HOSTS_PATIENCE_MS)
        settings.patience_ms = NAMED_HOSTS_PATIENCE_MS;
    if (!inventory_init(inventory, selection->domain, selection->port, error))
        return false;
    for (size_t i = 0; i < selection->sources.count; i++)
        if (!source_load(inventory, selection->sources.items[i], &settings, error))
            return false;
    return source_finish(inventory, error);
}

/* Hands over the warnings about the sources, frees the inventory, and passes on `ok`. */
static bool finish(const struct selection *selection, struct inventory *inventory, bool ok,
                   struct error *error)
{
    struct strlist *warnings = selection->warnings;
    if (warnings && !ok)
        strlist_free(warnings); /* those about exclusions would only repeat the error */
    for (size_t i = 0; warnings && i < inventory->warnings.names.count; i++)
        strlist_add(warnings, inventory->warnings.names.items[i]);
    for (size_t i = 0; warnings && i < inventory->stale.count; i++)
        strlist_add(warnings, inventory->stale.items[i]);
    for (size_t i = 0; warnings && ok && i < inventory->missing.count; i++)
        strlist_take(warnings, xasprintf("%s; going on without it", inventory->missing.items[i]));
    inventory_free(inventory);
    return ok || make_printable(error);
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
        .online = selection->online,
        .warnings = selection->warnings,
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
    const struct strlist *targets = &selection->targets, *queries = &selection->queries;
    if (!targets->count && !queries->count)
        return error_set(error, "no targets: name hosts or a @group");
    if (!evaluate_all(&scope, targets, chosen, error))
        return false;
    const char *program = selection->query_program ? selection->query_program : STOCK_QUERY_PROGRAM;
    for (size_t i = 0; i < queries->count; i++)
        if (!query_hosts(inventory, program, queries->items[i], timeout_of(selection), chosen,
                         error))
            return false;
    if (!chosen->count)
        return error_set(error, "no targets: \"%.100s\"%s selects no host",
                         (targets->count ? targets : queries)->items[0],
                         targets->count + queries->count > 1 ? ", like the rest," : "");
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
        variables_describe(&inventory, chosen.items[i], ARRAY_PUSH(hosts->items, hosts->count));
    free(chosen.items);
    return finish(selection, &inventory, ok, error);
}

static bool any_has_problem(const struct hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (hosts->items[i].problem)
            return true;
    return false;
}

bool select_among(const struct selection *selection, const struct hosts *known, struct hosts *hosts,
                  struct error *error)
{
    struct selection narrowing = *selection;
    if (!selection->excluded.count && !any_has_problem(known))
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
    for (size_t i = 0; ok && i < all.count; i++) {
        const struct entry *entry = &inventory.entries[all.items[i]];
        if (!set_has(kept, all.items[i]))
            continue;
        /* The inventory may have been corrected since. */
        if (known->items[i].problem && inventory.entries[entry->without_port].listed)
            variables_describe(&inventory, all.items[i], ARRAY_PUSH(hosts->items, hosts->count));
        else
            hosts_add(hosts, &known->items[i]);
    }
    free(all.items);
    set_free(kept);
    return finish(selection, &inventory, ok, error);
}

bool select_group_names(const struct selection *selection, struct strlist *names,
                        struct error *error)
{
    struct inventory inventory;
    bool ok = load_inventory(selection, &inventory, error);
    for (uint32_t id = 0; ok && id < inventory_group_count(&inventory); id++) {
        const char *name = inventory_group_name(&inventory, id);
        /* These go to a shell's completion, which may expand them. */
        if (text_made_of(name, TEXT_ALNUM "._:+-") &&
            (id != GROUP_UNGROUPED || inventory.groups[id].hosts.count))
            strlist_add(names, name);
    }
    strlist_sort(names);
    return finish(selection, &inventory, ok, error);
}

/* `selected` is NULL when every host counts. */
static bool add_group_size(struct inventory *inventory, uint32_t group, const struct set *selected,
                           struct group_sizes *sizes, struct error *error)
{
    struct ids members = {0};
    bool ok = groups_members(inventory, group, &members, error);
    size_t count = 0;
    for (size_t i = 0; i < members.count; i++)
        count += !selected || set_has(selected, members.items[i]);
    if (ok && (count || (!selected && group != GROUP_UNGROUPED)))
        *ARRAY_PUSH(sizes->items, sizes->count) =
            (struct group_size){xstrdup(inventory_group_name(inventory, group)), count};
    free(members.items);
    return ok;
}

static int compare_groups(const void *a, const void *b)
{
    return strverscmp(((const struct group_size *)a)->name, ((const struct group_size *)b)->name);
}

bool select_group_sizes(const struct selection *selection, struct group_sizes *sizes,
                        struct error *error)
{
    *sizes = (struct group_sizes){0};
    if (!selection->sources.count)
        return error_set(error, "there is no inventory: give -i FILE, or set one under [trigger]");
    struct selection narrowing = *selection;
    bool has_targets = selection->targets.count || selection->queries.count;
    /* Groups are wanted whatever the targets are, so the sources are loaded as for @all. */
    narrowing.targets = (struct strlist){(char *[]){(char *)"@all", NULL}, 1};
    struct inventory inventory;
    struct ids chosen = {0};
    struct set *selected = NULL;
    bool ok = load_inventory(&narrowing, &inventory, error) &&
              (!inventory.missing.count || error_set(error, "%s", inventory.missing.items[0]));
    if (ok && (has_targets || selection->excluded.count)) {
        ok = choose(has_targets ? selection : &narrowing, &inventory, &chosen, error);
        selected = set_new(&inventory);
        set_add(selected, &chosen);
    }
    for (uint32_t id = 0; ok && id < inventory_group_count(&inventory); id++)
        ok = add_group_size(&inventory, id, selected, sizes, error);
    if (sizes->count)
        qsort(sizes->items, sizes->count, sizeof *sizes->items, compare_groups);
    set_free(selected);
    free(chosen.items);
    return finish(selection, &inventory, ok, error);
}

void select_free_group_sizes(struct group_sizes *sizes)
{
    for (size_t i = 0; i < sizes->count; i++)
        free(sizes->items[i].name);
    free(sizes->items);
}

char *select_source_beside(const char *file, const char *source)
{
    int prefix = (int)detect_prefix(source).length;
    char *path = path_beside(file, source + prefix);
    char *resolved = xasprintf("%.*s%s", prefix, source, path);
    free(path);
    return resolved;
}
