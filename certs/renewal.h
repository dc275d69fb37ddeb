/* What a new certificate takes over from the last one of its name, by the ledger's word. */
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
const json_t *renewal_former(const struct store *store, const char *name);
/* What `former`, which may be NULL, hands down because the options do not choose it anew. */
struct renewal renewal_keep(const json_t *former, const struct options *options);
/* Adds a line on what `subject` keeps of `former`, and one on what it drops, if there is any. */
void renewal_tell(struct buffer *news, const json_t *former, const struct subject *subject);
