/*
 * Lists of an inventory's entries, treated as sets. Each keeps the order of `set`. Two entries are
 * the same host when name and port agree, as "web01" and "web01:8139" usually do.
 */
#pragma once

#include "trigger/targets/inventory.h"

void sets_make_unique(const struct inventory *inventory, struct ids *set);
/* In `other`, a name without a port stands for that name on every port. */
void sets_intersect(const struct inventory *inventory, struct ids *set, const struct ids *other);
/* Refuses to subtract "web01" and leave "web01.example.com" in by oversight, or the reverse. */
bool sets_subtract(const struct inventory *inventory, struct ids *set, const struct ids *other,
                   struct error *error);
