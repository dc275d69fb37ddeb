/* A target as typed. Whatever it selects, folded, must select the same hosts again. */
#include "tests/fuzz/fuzz.h"

#include "common/base/strlist.h"
#include "trigger/targets/expression.h"
#include "trigger/targets/fold.h"
#include "trigger/targets/source.h"
#include "trigger/targets/variables.h"

static const char site[] = "[web]\nweb[01:03]\n[db]\ndb1\n[prod:children]\nweb\n";

static bool select_names(const char *target, size_t limit, struct strlist *names)
{
    struct inventory inventory;
    struct error error;
    struct ids hosts = {0};
    REQUIRE(inventory_init(&inventory, NULL, 0, &error));
    inventory.limit = limit;
    REQUIRE(source_parse(&inventory, "hosts", site, strlen(site), &error) &&
            source_finish(&inventory, &error));
    struct expression_scope scope = {.inventory = &inventory, .has_sources = true};
    bool ok = expression_evaluate(&scope, target, &hosts, &error);
    for (size_t at = 0; ok && at < hosts.count; at++) {
        struct host host = {0};
        variables_describe(&inventory, hosts.items[at], &host);
        if (!strlist_has(names, host.name))
            strlist_add(names, host.name);
        host_free(&host);
    }
    strlist_sort(names);
    free(hosts.items);
    inventory_free(&inventory);
    return ok;
}

void fuzz(const char *bytes, size_t length)
{
    char *target = xstrndup(bytes, length);
    struct strlist names = {0};
    struct strlist again = {0};
    if (select_names(target, 60, &names) && names.count) {
        char *folded = fold_names((const char *const *)names.items, names.count);
        REQUIRE(select_names(folded, 1000, &again) && strlist_equal(&names, &again));
        free(folded);
    }
    strlist_free(&names);
    strlist_free(&again);
    free(target);
}
