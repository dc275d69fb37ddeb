/* What a node can say about itself at once: from /proc, and from the site's own executables. */
#pragma once

#include "listener/root/config/config.h"
#include "listener/root/jobs/queue.h"
#include "listener/root/store/ledger.h"

struct facts {
    struct strmap values;
    char *problems; /* with the site's executables; or NULL */
};

/* May block on a sick filesystem, so it is for a child of detach_fork(). */
struct facts facts_gather(const struct config *config, const struct ledger *ledger,
                          const struct queue *queue, bool with_site_facts);
/* Frees the struct too. */
void facts_free(struct facts *facts);

/* Whether a request's `names` and `where` mention built-in facts alone. */
bool facts_built_in_suffice(const struct request *request);
/*
 * Whether all conditions hold. A fact that the node lacks meets none, not even a "!=", and makes
 * the refusal `unmatched`. If a failed executable might have given it, the refusal is `busy`.
 */
bool facts_match(const struct facts *facts, const struct strlist *conditions,
                 struct result *refusal);
