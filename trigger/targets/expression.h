/* One target as typed: hosts, @groups, ^files and "-", joined by "," "&" and "!". */
#pragma once

#include "common/base/strlist.h"
#include "trigger/targets/online.h"
#include "trigger/targets/set.h"

struct expression_scope {
    struct inventory *inventory;
    bool has_sources;
    bool may_read_files; /* without it, no I/O is done */
    bool has_read_stdin;
    struct online_source online; /* its `list` may be NULL */
    struct strlist *warnings;    /* may be NULL */
    /*
     * Set for the definition of a ClusterShell group, to add the hosts of a group that it names.
     * There "^" is the symmetric difference, and exclusions are not checked for mistakes.
     */
    bool (*add_defined_group)(const char *name, void *context, struct ids *hosts,
                              struct error *error);
    void *context;
};

/* Adds the target's hosts to `hosts`, perhaps more than once each. */
bool expression_evaluate(struct expression_scope *scope, const char *target, struct ids *hosts,
                         struct error *error);
/* Warns if `excluded`, which was typed as `text`, removes no host or names unknown ones. */
void expression_check_exclusion(struct expression_scope *scope, const char *text,
                                const struct set *hosts, const struct ids *excluded);
