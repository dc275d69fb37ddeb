/* Who is asking. Every text is plain (see text_is_plain) and may be empty. */
#pragma once

#include <stdbool.h>

#include "common/base/address.h"

#define CALLER_NAME_SIZE 256

struct caller {
    char name[CALLER_NAME_SIZE]; /* the certificate's CN, in lower case */
    char role[CALLER_NAME_SIZE]; /* its pp_auth_role */
    char serial[72];             /* in hexadecimal */
    struct address_text address;
    bool local; /* root or the listener's owner, on the control socket; then `name` is "local" */
};
