/* An inventory in any of its forms: Ansible's INI or JSON, or a plain list. */
#include "tests/fuzz/fuzz.h"

#include "trigger/targets/groups.h"
#include "trigger/targets/source.h"
#include "trigger/targets/variables.h"

void fuzz(const char *bytes, size_t length)
{
    struct inventory inventory;
    struct error error;
    struct ids hosts = {0};
    REQUIRE(inventory_init(&inventory, length % 2 ? "example.com" : NULL, 0, &error));
    inventory.limit = 100;
    if (source_parse(&inventory, "hosts", NULL, bytes, length, &error) &&
        groups_resolve(&inventory, &error) && groups_members(&inventory, "all", &hosts, &error)) {
        for (size_t at = 0; at < hosts.count; at++) {
            struct host host = {0};
            if (variables_describe(&inventory, hosts.items[at], &host, &error))
                REQUIRE(*host.name && host.port > 0 && host.port <= 65535);
            host_free(&host);
        }
    }
    free(hosts.items);
    inventory_free(&inventory);
}
