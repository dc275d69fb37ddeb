/* Removes old results. A pruned job leaves an empty file until its id is too old to start. */
#pragma once

#include <stdint.h>

#include "common/base/strlist.h"

/* What `size` bytes take on a disk. */
int64_t prune_weight(int64_t size);
/* Goes down to three quarters of `keep_size`, and spares the runs in `in_use`. */
void prune_store(int64_t keep_for_ms, int64_t keep_size, const struct strlist *in_use);
