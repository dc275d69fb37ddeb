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
/* Keeps the stronger variable for each field. The depths of the groups must be known. */
void variables_merge(const struct inventory *inventory, struct fields *into,
                     const struct fields *from);

/* The port that an entry is reached on, or 0 if its variable is not a port. */
int variables_port(const struct inventory *inventory, uint32_t id);
/* Fills `host` for an entry. Free it even after a failure. */
bool variables_describe(const struct inventory *inventory, uint32_t id, struct host *host,
                        struct error *error);
void variables_free(struct inventory *inventory);
