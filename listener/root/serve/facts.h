/* What a node can say about itself at once: from /proc, and from the site's own executables. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/*
 * May block on a sick filesystem, so it is for a child of detach_fork(). Returns a new
 * {"facts":{name:text}, "problems":text}.
 */
json_t *facts_gather(bool with_site_facts);
/* Whether a request's "names" and "where" mention built-in facts alone. */
bool facts_built_in_suffice(const json_t *request);
/*
 * NULL if all conditions hold, or else a new result. A fact that the node lacks meets none, not
 * even a "!=", and is `unmatched`. If a failed executable might have given it, the result is
 * `busy`.
 */
json_t *facts_judge(const json_t *gathered, const json_t *conditions);
