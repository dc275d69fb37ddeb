/* What a node can say about itself at once: from /proc, and from the site's own executables. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "common/error.h"

/*
 * May block on a sick filesystem, so it is for a child of detach_fork(). Returns a new
 * {"facts":{name:text}, "problems":text}.
 */
json_t *facts_gather(bool with_site_facts);
/* Whether a request's "names" and "where" mention built-in facts alone. */
bool facts_built_in_suffice(const json_t *request);
/* A fact that the node lacks meets no condition, not even a "!=". */
bool facts_match(const json_t *gathered, const json_t *conditions, struct error *why);
