/*
 * Lists of an inventory's entries, treated as sets. Each keeps the order of `set`. Two entries are
 * the same host when name and port agree, as "web01" and "web01:8139" usually do.
 */
#pragma once

#include "trigger/targets/inventory.h"

void sets_make_unique(const struct inventory *inventory, struct ids *set);
/* In `other`, a name without a port stands for that name on every port. */
void sets_intersect(const struct inventory *inventory, struct ids *set, const struct ids *other);
/* Whether `other` covers any host of `set`. Adds to `unknown` those that are nowhere else. */
bool sets_overlap(const struct inventory *inventory, const struct ids *set, const struct ids *other,
                  struct ids *unknown);
/*
 * Refuses to subtract "web01" and leave "web01.example.com" in by oversight, or the reverse; or to
 * subtract "db" where there is only a group of that name.
 */
bool sets_subtract(const struct inventory *inventory, struct ids *set, const struct ids *other,
                   struct error *error);
