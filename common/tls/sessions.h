/*
 * Sessions that can be resumed. A resumed handshake shows no certificate, so each session carries
 * who the peer was and until when a full handshake would have said the same. A new CRL or CA
 * could change that too, so sessions must end with the credentials that they were made under.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/tls/identity.h"
#include "common/tls/mbed_ssl.h"

struct session {
    struct tls_identity peer;
    int64_t made_at;
    int64_t valid_until;   /* for resuming */
    int64_t trusted_until; /* see tls_stream_trusted_until() */
    bool tls13;
    struct buffer secret; /* the library's own form */
};

/* A server's table, most recently used first. Start from {0}. */
struct sessions {
    struct kept_session *first;
};

bool session_is_valid(const struct session *session, int64_t now);

/* Copies the session, making room if need be. */
void tls_sessions_keep(struct sessions *table, const unsigned char handle[MBED_HANDLE_SIZE],
                       const struct session *session);
/* A valid session, until the next call, or NULL. */
const struct session *tls_sessions_find(struct sessions *table,
                                        const unsigned char handle[MBED_HANDLE_SIZE]);
void tls_sessions_free(struct sessions *table);

/* A client's stored form, which is good only for that host and this version of the library. */
void session_export(const struct session *session, const char *host, struct buffer *out);
/* Free `secret` either way. */
bool session_import(struct session *session, const char *host, const char *bytes, size_t length);
