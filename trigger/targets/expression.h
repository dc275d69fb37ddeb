/* One target as typed: hosts, @groups, ^files and "-", joined by "," "&" and "!". */
#pragma once

#include "common/base/strlist.h"
#include "trigger/targets/inventory.h"

struct expression_scope {
    struct inventory *inventory; /* settled */
    bool has_sources;
    bool may_read_files; /* without it, no I/O is done */
    bool has_read_stdin;
    struct strlist *remarks; /* may be NULL */
};

/* Adds the target's hosts to `hosts`, perhaps more than once each. */
bool expression_evaluate(struct expression_scope *scope, const char *target, struct ids *hosts,
                         struct error *error);
/* Adds a remark if `excluded`, which was typed as `text`, is in vain as a whole or in part. */
void expression_check_exclusion(struct expression_scope *scope, const char *text,
                                const struct ids *hosts, const struct ids *excluded);
