/* Numbers distinct strings from 0 and finds them again in constant time. Start from {0}. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/strlist.h"

struct index {
    struct strlist names; /* by number */
    uint32_t *slots;      /* a number plus one, or 0 for a free slot */
    size_t slot_count;
};

/* A list of such numbers. Start from {0}, and free `items`. */
struct ids {
    uint32_t *items;
    size_t count;
};

bool index_find(const struct index *index, const char *name, uint32_t *id);
/* The number of `name`, which is the next one if the name is new. */
uint32_t index_add(struct index *index, const char *name);
void index_free(struct index *index);

void ids_add(struct ids *ids, uint32_t id);
