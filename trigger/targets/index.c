#include "trigger/targets/index.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/hash.h"

#define FIRST_SLOT_COUNT 64

/* The upper half is folded in, because the low bits alone cluster on numbered names. */
static size_t hash(const char *name)
{
    uint64_t sum = hash_text(name);
    return (size_t)(sum ^ sum >> 32);
}

/* The slot that holds `name`, or the free one where it belongs. */
static uint32_t *slot_of(const struct index *index, const char *name)
{
    for (size_t at = hash(name);; at++) {
        uint32_t *slot = &index->slots[at & (index->slot_count - 1)];
        if (!*slot || strcmp(index->names.items[*slot - 1], name) == 0)
            return slot;
    }
}

static void grow(struct index *index)
{
    free(index->slots);
    index->slot_count = index->slot_count ? index->slot_count * 2 : FIRST_SLOT_COUNT;
    index->slots = xcalloc(index->slot_count, sizeof *index->slots);
    for (uint32_t id = 0; id < index->names.count; id++)
        *slot_of(index, index->names.items[id]) = id + 1;
}

bool index_find(const struct index *index, const char *name, uint32_t *id)
{
    uint32_t found = index->slots ? *slot_of(index, name) : 0;
    if (found)
        *id = found - 1;
    return found;
}

uint32_t index_add(struct index *index, const char *name)
{
    if (index->names.count * 2 >= index->slot_count)
        grow(index);
    uint32_t *slot = slot_of(index, name);
    if (!*slot) {
        strlist_add(&index->names, name);
        *slot = (uint32_t)index->names.count;
    }
    return *slot - 1;
}

void index_free(struct index *index)
{
    strlist_free(&index->names);
    free(index->slots);
    *index = (struct index){0};
}

void ids_add(struct ids *ids, uint32_t id)
{
    *ARRAY_PUSH(ids->items, ids->count) = id;
}
