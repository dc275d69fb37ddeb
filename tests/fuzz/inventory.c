/* An inventory: first as whatever it is taken for, and then as each format in turn. */
#include "tests/fuzz/fuzz.h"

#include "common/base/text.h"
#include "trigger/targets/groups.h"
#include "trigger/targets/source.h"
#include "trigger/targets/variables.h"

static void check_group(struct inventory *inventory, uint32_t group)
{
    struct ids hosts = {0};
    struct error error;
    groups_members(inventory, group, &hosts, &error);
    for (size_t at = 0; at < hosts.count; at++) {
        struct host host;
        variables_describe(inventory, hosts.items[at], &host);
        REQUIRE(text_made_of(host.name, TEXT_ALNUM "._-:[]%"));
        REQUIRE(host.port > 0 && host.port <= 65535);
        REQUIRE(!host.problem || text_is_plain(host.problem));
        host_free(&host);
    }
    free(hosts.items);
}

void fuzz(const char *bytes, size_t length)
{
    static const char *const sources[] = {"hosts",   "hosts.csv", "ini:hosts",     "yaml:hosts",
                                          "csv=a:x", "genders:x", "clustershell:x"};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        struct inventory inventory;
        struct error error = {""};
        REQUIRE(inventory_init(&inventory, length % 2 ? "example.com" : NULL, 0, &error));
        inventory.limit = 100;
        bool ok = source_parse(&inventory, sources[i], bytes, length, &error) &&
                  source_finish(&inventory, &error);
        REQUIRE(ok || *error.text);
        for (uint32_t id = 0; ok && id < inventory_group_count(&inventory); id++)
            check_group(&inventory, id);
        inventory_free(&inventory);
    }
}
