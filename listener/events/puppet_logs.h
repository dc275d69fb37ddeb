/*
 * What only the log of Puppet's report has: diffs, the output of commands, restarts that a noop run
 * would trigger, resources that could not be generated, and why others were skipped. It is kept by
 * source until the resources have been read.
 */
#pragma once

#include <sys/queue.h>

#include "listener/events/list.h"

struct puppet_log {
    char *level;
    char *source;
    char *message;
    char *file; /* may be NULL */
    int64_t line;
};

/* All that one source logged. Its texts may be NULL or empty. */
struct logged {
    uint64_t source;
    bool warned;
    char *diff;
    struct buffer output; /* its last lines */

    /* For the events that only the log has. */
    char *resource;
    char *file;
    int64_t line;
    bool would_refresh;
    char *error;
    bool has_failed_event; /* which tells of that error already */
    STAILQ_ENTRY(logged) link;
};

struct puppet_logs {
    void *tree;
    STAILQ_HEAD(, logged) named; /* those with a resource, in the order of the log */
    size_t size;
    size_t names_size;
    size_t source_count;
    bool overflowed; /* sources were left out */
    char *error;     /* the one that best says why the run as a whole failed; may be NULL */
};

void puppet_logs_open(struct puppet_logs *logs);
void puppet_logs_add(struct puppet_logs *logs, const struct puppet_log *entry);
/* For a resource's path, or with `property` for that. Never NULL. */
const struct logged *puppet_logs_find(const struct puppet_logs *logs, const char *path,
                                      const char *property);
void puppet_logs_note_failed_event(struct puppet_logs *logs, const char *path);
/*
 * After the resources. Since Puppet 8 they lack those that have no event of their own, so these
 * events take their names from the log.
 */
void puppet_logs_list_events(const struct puppet_logs *logs, bool run_failed,
                             struct event_list *list);
void puppet_logs_free(struct puppet_logs *logs);
