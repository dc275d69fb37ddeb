/* Turns what the admin typed into the hosts to contact (docs/targets.md). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/strlist.h"
#include "trigger/targets/host.h"
#include "trigger/targets/online.h"

/* Only borrowed: nothing here is freed, and only `warnings` is changed. */
struct selection {
    struct strlist targets;  /* one for each word of the command line */
    struct strlist queries;  /* PQL, one for each --query; their hosts are targets too */
    struct strlist excluded; /* one for each -x */
    struct strlist sources;  /* inventory files, directories and executables */
    const char *domain;      /* completes names that have no dot; may be NULL */
    int port;                /* for hosts that name none; 0 means WIRE_PORT */
    int64_t timeout_ms;      /* for each executable source; 0 means 30 seconds */
    int64_t cache_ms;      /* how long the answer of an executable source is used without asking */
    const char *state_dir; /* where those answers are kept; may be NULL */
    const char *query_program;   /* NULL means the stock one for PuppetDB */
    struct online_source online; /* without it there is no @online */
    struct strlist *warnings;    /* gets them unescaped, after a failure too; may be NULL */
};

/*
 * Fills `hosts`, each host once, in the order in which they were first named. An empty selection
 * is an error. The target "-" reads standard input to its end. Executable sources are run and
 * waited for, so call this before there is an event loop. After a failure there is nothing to free.
 */
bool select_hosts(const struct selection *selection, struct hosts *hosts, struct error *error);
/* Likewise, but with copies of the `known` hosts in place of the targets. */
bool select_among(const struct selection *selection, const struct hosts *known, struct hosts *hosts,
                  struct error *error);
/* Adds the groups of the sources, sorted, with "all" and without the "@". For completion. */
bool select_group_names(const struct selection *selection, struct strlist *names,
                        struct error *error);

struct group_size {
    char *name; /* without the "@", unescaped */
    size_t hosts;
};

struct group_sizes {
    struct group_size *items;
    size_t count;
};

/*
 * Lists the groups, sorted by name. If there are targets, queries or exclusions, it counts only the
 * selected hosts and leaves out the groups that have none. Free the result either way.
 */
bool select_group_sizes(const struct selection *selection, struct group_sizes *sizes,
                        struct error *error);
void select_free_group_sizes(struct group_sizes *sizes);

/* A source as written in a configuration file, with its path made relative to that file. */
char *select_source_beside(const char *file, const char *source);
