/* Hosts gathered by what they said, so that the odd one stands out. */
#pragma once

#include <stddef.h>

#include "trigger/net/answer.h"

struct bucket {
    enum outcome outcome;
    char *detail;
    struct spool output[OUTPUT_STREAM_COUNT];
    const char **names;
    size_t count;
    size_t first_host;
};

/* Start from {0}. */
struct buckets {
    struct bucket **items;
    size_t count;
    void *tree;
};

/* Takes over `detail`, and the spools of `output`, which may be NULL. `name` is borrowed. */
void buckets_add(struct buckets *buckets, size_t host, const char *name, enum outcome outcome,
                 char *detail, struct spool *output);
/* Good before bad and many before few, whatever order the hosts ended in. */
void buckets_sort(struct buckets *buckets);
void buckets_free(struct buckets *buckets);
