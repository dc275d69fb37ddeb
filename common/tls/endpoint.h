/* What all of one process's connections share: the TLS settings and, on a server, the sessions. */
#pragma once

#include <stdint.h>

#include "common/tls/credentials.h"

struct tls_endpoint;

/*
 * Borrows `credentials`. A lifetime of 0 turns resumption off. A server remembers a bounded number
 * of sessions, in memory only. Free every stream first.
 */
struct tls_endpoint *tls_endpoint_new(struct tls_credentials *credentials, enum tls_side side,
                                      int64_t session_lifetime_ms);
/* Offers or accepts this one ALPN name, which is borrowed. A peer need not use ALPN at all. */
void tls_endpoint_set_alpn(struct tls_endpoint *endpoint, const char *name);
void tls_endpoint_free(struct tls_endpoint *endpoint);
