/* The tree of an inventory's groups. A source may nest them to any depth, so nothing recurses. */
#pragma once

#include "trigger/targets/inventory.h"

/* Call once, after the last source. Refuses undeclared groups and cycles; passes variables on. */
bool groups_resolve(struct inventory *inventory, struct error *error);
/* Adds a group's own hosts and then those of its children. A host may be added more than once. */
bool groups_members(struct inventory *inventory, const char *name, struct ids *members,
                    struct error *error);
