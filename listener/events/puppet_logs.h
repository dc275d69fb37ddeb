/*
 * What only the log of Puppet's report has: diffs, the output of commands, restarts that a noop run
 * would trigger, and why a resource was skipped. It is kept by source until the resources are read.
 */
#pragma once

#include "listener/events/list.h"

/* All that one source logged. Its texts may be NULL or empty. */
struct logged {
    uint64_t source;
    bool would_refresh;
    bool warned;
    char *error;
    char *diff;
    struct buffer output; /* its last lines */
};

/* Start from {0}. */
struct puppet_logs {
    void *tree;
    size_t size;
    size_t source_count;
    bool overflowed; /* sources were left out */
    char *error;     /* the one that best says why the run as a whole failed; may be NULL */
};

void puppet_logs_add(struct puppet_logs *logs, const char *level, const char *source,
                     const char *message);
/* For a resource's path, or with `property` for that. Never NULL. */
const struct logged *puppet_logs_find(const struct puppet_logs *logs, const char *path,
                                      const char *property);
void puppet_logs_free(struct puppet_logs *logs);
