/* Who is asking. Every text is plain (see text_is_plain) and may be empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/address.h"
#include "common/base/text.h"

#define CALLER_NAME_SIZE 256
/* In place of an address: this, and the start of the name that the broker gives the sender. */
#define CALLER_BROKERED "broker:"

struct caller {
    char name[CALLER_NAME_SIZE]; /* the certificate's CN, in lower case */
    char role[CALLER_NAME_SIZE]; /* its pp_auth_role */
    char serial[72];             /* in hexadecimal */
    char issuer_id[65];          /* names the issuing CA to a front. Empty in older records */
    int64_t expires_at;          /* the certificate's end. 0 in older records */
    struct address_text address;
    bool local; /* root or the listener's owner, on the control socket; then `name` is "local" */
};

static inline bool caller_is_brokered(const struct caller *caller)
{
    return text_starts(caller->address.text, CALLER_BROKERED);
}

/* Whether a caller's certificate would still be accepted. */
enum standing {
    STANDING_UNKNOWN,
    STANDING_GOOD,
    STANDING_REVOKED,
};
