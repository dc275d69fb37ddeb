/*
 * The few inventory variables that say how to reach a host. An inventory shared with Ansible may
 * hold anything under these names, so a value is checked only when a chosen host needs it.
 */
#pragma once

#include "trigger/targets/host.h"
#include "trigger/targets/inventory.h"

struct assignment {
    const char *key; /* those that mean nothing to rouse are ignored */
    const char *value;
    const char *place; /* "file:line", for a later error */
};

void variables_set_on_hosts(struct inventory *inventory, const struct ids *hosts,
                            const struct assignment *assignment);
void variables_set_on_group(struct inventory *inventory, uint32_t group,
                            const struct assignment *assignment);
/* Keeps the variable that takes precedence, for each property. The depths of the groups must be
 * known. */
void variables_merge(const struct inventory *inventory, struct properties *into,
                     const struct properties *from);

/* The one entry that stands for all spellings of a host, such as "web01" for "web01:8139". */
uint32_t variables_identity(const struct inventory *inventory, uint32_t id);
/* Fills `host` for an entry. Free it even after a failure. */
bool variables_describe(const struct inventory *inventory, uint32_t id, struct host *host,
                        struct error *error);
void variables_free(struct inventory *inventory);
