/*
 * Bytes held in a sealed memfd. They are in no process's address space, so a key kept this way is
 * not in the warden's heap, nor in the keepers that fork from it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"

/* {0} is "no such file". */
struct sealed {
    char *name; /* for messages */
    int fd;
    size_t size;
};

/* After a failure `sealed` is {0}. */
bool sealed_from_file(struct sealed *sealed, const char *path, size_t limit, struct error *error);
bool sealed_from_bytes(struct sealed *sealed, const char *name, const void *bytes, size_t length,
                       struct error *error);
bool sealed_copy(struct sealed *copy, const struct sealed *original, struct error *error);
/* By contents. */
bool sealed_equal(const struct sealed *a, const struct sealed *b);
void sealed_free(struct sealed *sealed);
