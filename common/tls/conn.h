/* One TLS connection between two buffers. It does no I/O: stream.c moves the bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/buffer.h"
#include "common/tls/credentials_private.h"
#include "common/tls/precheck.h"
#include "common/tls/sessions.h"
#include "common/tls/stream.h"

struct tls_endpoint {
    struct tls_credentials *credentials;
    enum tls_side side;
    int64_t session_lifetime_ms;
    mbedtls_ssl_config config;
    const char *alpn[2]; /* ends in NULL */
    struct mbed_cache cache;
    struct sessions sessions;
    /* The one that is in a handshake step: the library does not tell the cache's callbacks. */
    struct conn *handshaking;
};

struct conn {
    struct buffer incoming; /* from the peer, and not yet used */
    struct buffer outgoing;
    struct session session; /* the peer, once open */
    bool resumed;
    const char *peer_title; /* for messages */
    /* After CONN_FAILED. */
    enum tls_end end;
    struct error cause;

    struct tls_endpoint *endpoint;
    mbedtls_ssl_context ssl;
    struct verification verification;
    struct precheck precheck;
    char *host;
    size_t incoming_used;
    bool wants_input;  /* the library asked for more than had come */
    bool has_received; /* data has come from the peer, so it has accepted this end */
    bool may_resume;   /* `session` was offered or looked up */
    bool looked_up;    /* `handle` was asked for */
    unsigned char handle[MBED_HANDLE_SIZE];
};

enum conn_status {
    CONN_FAILED,
    CONN_WAITING, /* all of `incoming` was used */
    CONN_DONE,
    CONN_CLOSED, /* the peer sent a close_notify */
};

/* `host` and `session` are for a client; the session may be NULL. */
struct conn *conn_new(struct tls_endpoint *endpoint, const char *host, const char *session,
                      size_t session_length);
void conn_free(struct conn *conn);

/* CONN_DONE only with a verified peer. */
enum conn_status conn_handshake(struct conn *conn);
/* Adds one record's worth at most. */
enum conn_status conn_read(struct conn *conn, struct buffer *out);
enum conn_status conn_write(struct conn *conn, const char *bytes, size_t length);
void conn_close_notify(struct conn *conn);
bool conn_save_session(struct conn *conn, struct buffer *out);
