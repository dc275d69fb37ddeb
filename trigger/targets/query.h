/* Hosts from PuppetDB. A program such as conf/inventory/puppetdb does the asking. */
#pragma once

#include "trigger/targets/inventory.h"

/*
 * Runs `program --query PQL`, and adds the hosts that it finds to `hosts`. An earlier answer never
 * stands in: a query is about how the nodes are now.
 */
bool query_hosts(struct inventory *inventory, const char *program, const char *pql,
                 int64_t timeout_ms, struct ids *hosts, struct error *error);
