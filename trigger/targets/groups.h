/* The tree of an inventory's groups. A source may nest them to any depth, so nothing recurses. */
#pragma once

#include "trigger/targets/inventory.h"

/* Refuses a group that was referred to but never declared. */
bool groups_check_declared(const struct inventory *inventory, struct error *error);
/* Call once, after the last source. Refuses cycles, and passes variables on to members. */
bool groups_resolve(struct inventory *inventory, struct error *error);

bool groups_find(const struct inventory *inventory, const char *name, uint32_t *id,
                 struct error *error);
/* Fills the empty `groups` with `top` and all groups below it, each once. @all stands alone. */
bool groups_below(struct inventory *inventory, uint32_t top, struct ids *groups,
                  struct error *error);
/* Adds a group's own hosts and then those of its children, each once. */
bool groups_members(struct inventory *inventory, uint32_t top, struct ids *members,
                    struct error *error);
