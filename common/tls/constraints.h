/*
 * Name constraints (RFC 5280, 4.2.1.10), which limit the names that a CA may vouch for. mbedTLS
 * ignores them, or cannot parse the certificate if they are marked critical.
 */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"
#include "common/tls/der.h"

/*
 * Finds the constraints among a CA's encoded extensions; they are empty if it has none. Fails, with
 * a phrase such as "has damaged name constraints", unless all are on DNS names and addresses.
 */
bool constraints_read(struct der extensions, struct der *constraints, struct error *error);
/* `kind` is DER_SAN_DNS or DER_SAN_IP, and `name` is encoded as an alternative name is. */
bool constraints_allow(struct der constraints, int kind, struct der name);
