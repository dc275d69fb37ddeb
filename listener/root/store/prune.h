/*
 * Removes old results. A pruned job leaves an empty file until its id is too old to start. Then
 * only the horizon remembers it, in case the clock is set back.
 */
#pragma once

#include <stdint.h>

#include "common/base/clock.h"
#include "listener/root/store/places.h"

/* A job id is remembered at least this long, and an older one never starts. */
#define PRUNE_MEMORY_MS (7 * DAY_MS)

/* What `size` bytes take on a disk. */
int64_t prune_weight(int64_t size);
/* Goes down to three quarters of `keep_size`, and spares the runs in `in_use`. */
void prune_store(const struct places *places, enum place place, int64_t keep_for_ms,
                 int64_t keep_size, const struct strlist *in_use);

/* The times of creation of the ids that have been forgotten, oldest first. */
struct horizon {
    struct span {
        int64_t since_at;
        int64_t created_at;
    } * spans;
    size_t count;
};
/* Adds the spans of one place. False if they cannot be read now. Free `spans` either way. */
bool horizon_read(struct horizon *horizon, const struct places *places, enum place place);
/* The end of the span that covers this time, or 0. */
int64_t horizon_covers(const struct horizon *horizon, int64_t at);
