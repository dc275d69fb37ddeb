/* What a renewed certificate keeps from the previous one of its name, as the ledger records it. */
#pragma once

#include <jansson.h>

#include "certs/commands.h"
#include "certs/encode.h"
#include "certs/store.h"
#include "common/base/buffer.h"
#include "common/base/strlist.h"

struct renewal {
    const char *role;         /* borrowed from the ledger; may be NULL */
    struct strlist alt_names; /* the caller frees them */
};

/* The newest entry of that name, preferring one that is not revoked; or NULL. */
const json_t *renewal_previous(const struct store *store, const char *name);
/* The role and names of `previous` that the options do not replace. `previous` may be NULL. */
struct renewal renewal_keep(const json_t *previous, const struct options *options);
/* Adds a line on what `subject` keeps of `previous`, and one on what it drops, if there is any. */
void renewal_describe(struct buffer *report, const json_t *previous, const struct subject *subject);
