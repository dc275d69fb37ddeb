/* Bounds what each caller can make this node store: a burst, which refills over a day. */
#pragma once

#include <stddef.h>

#include "listener/ipc/caller.h"

enum quota {
    QUOTA_LOOKS,      /* bytes of audit lines for requests that only ask */
    QUOTA_REFUSALS,   /* bytes of audit lines for those that are refused */
    QUOTA_WORK,       /* bytes of audit lines for those that change something */
    QUOTA_TOMBSTONES, /* records */
    QUOTA_COUNT,
};

/* Start from {0}. */
struct quotas {
    struct quota_account *accounts;
    size_t count;
};

/* Whether some is left. It logs when a caller runs out, and what was turned down meanwhile. */
bool quota_allows(struct quotas *quotas, const struct caller *caller, enum quota quota);
void quota_charge(struct quotas *quotas, const struct caller *caller, enum quota quota,
                  size_t amount);
/* Whether so little is owed that a listener which is started on demand may forget it. */
bool quotas_may_be_forgotten(const struct quotas *quotas);
void quotas_free(struct quotas *quotas);
