/*
 * The few inventory variables that say how to reach a host. An inventory shared with Ansible may
 * hold anything under these names, so a value is checked only when a chosen host needs it.
 */
#pragma once

#include "trigger/targets/host.h"
#include "trigger/targets/inventory.h"

/* Stands for a value that only Ansible can decrypt. */
#define VARIABLES_ENCRYPTED "!vault"

struct assignment {
    const char *key; /* those that mean nothing to rouse are ignored */
    const char *value;
    const char *place; /* "file:line", for a later error */
};

void variables_set_on_hosts(struct inventory *inventory, const struct ids *hosts,
                            const struct assignment *assignment);
void variables_set_on_group(struct inventory *inventory, uint32_t group,
                            const struct assignment *assignment);
/* For formats whose keys are the site's own labels: only those that start with "rouse_" count. */
void variables_set_own(struct inventory *inventory, const struct ids *hosts, const char *key,
                       const char *value, const char *file, int line);
/* Adds the entry for a certificate's name to `ids`. The domain does not change what is expected. */
bool variables_add_certname(struct inventory *inventory, const char *certname, const char *place,
                            struct ids *ids, struct error *error);
/* Keeps the variable that wins, for each property. The depths of the groups must be known. */
void variables_merge(const struct inventory *inventory, struct properties *into,
                     const struct properties *from);

/* The one entry that stands for all spellings of a host, such as "web01" for "web01:8139". */
uint32_t variables_identity(const struct inventory *inventory, uint32_t id);
/* Fills `host` for an entry. A value that cannot be used becomes its `problem`. */
void variables_describe(const struct inventory *inventory, uint32_t id, struct host *host);
void variables_free(struct inventory *inventory);
