/* Hosts gathered by what they said, so that the odd one stands out. */
#pragma once

#include <stddef.h>

#include "trigger/job/result.h"

struct group {
    enum outcome outcome;
    char *detail;
    struct tape output[CHANNEL_COUNT];
    const char **names;
    size_t count;
    size_t first_host;
};

/* Start from {0}. */
struct groups {
    struct group **items;
    size_t count;
    void *tree;
};

/* Takes over `detail`, and the tapes of `output`, which may be NULL. `name` is borrowed. */
void groups_add(struct groups *groups, size_t host, const char *name, enum outcome outcome,
                char *detail, struct tape *output);
/* Good before bad and many before few, whatever order the hosts ended in. */
void groups_sort(struct groups *groups);
void groups_free(struct groups *groups);
