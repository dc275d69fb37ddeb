/*
 * An ordered set of an inventory's entries. Two entries are the same host when name and port agree,
 * as "web01" and "web01:8139" usually do. In an `other` list, a name without a port stands for that
 * name on every port. Leaving hosts out takes time for those hosts only, however large the set is.
 */
#pragma once

#include "trigger/targets/inventory.h"

struct set;

struct set *set_new(const struct inventory *inventory);
void set_free(struct set *set);

/* Appends those that are not in it yet. */
void set_add(struct set *set, const struct ids *hosts);
void set_intersect(struct set *set, const struct ids *other);
void set_remove(struct set *set, const struct ids *other);
/*
 * The same for what an admin typed, refusing two likely mistakes: to leave out "web01" when the set
 * has "web01.example.com", or the reverse, and to leave out "db" when only a group has that name.
 */
bool set_exclude(struct set *set, const struct ids *other, struct error *error);

bool set_has(const struct set *set, uint32_t id);
/* Whether excluding this entry would remove a host. */
bool set_matches(const struct set *set, uint32_t id);
size_t set_count(const struct set *set);
/* Appends the members to `hosts`, in the order in which they were added. */
void set_list(const struct set *set, struct ids *hosts);
