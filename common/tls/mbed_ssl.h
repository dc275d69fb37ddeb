/* TLS settings, sessions and the handshake's state, where the versions differ. See mbed.h. */
#pragma once

#include "common/tls/mbed.h"

/* Sets the protocol versions, suites, groups and randomness. */
int mbed_configure(mbedtls_ssl_config *config, bool server);

#define MBED_HANDLE_SIZE 32
/* A server's sessions, each under a random handle: a TLS 1.2 session id, or a ticket. */
struct mbed_cache {
    /* Returns for how many seconds it is kept. */
    uint32_t (*keep)(void *context, const unsigned char *handle, const struct buffer *session);
    const struct buffer *(*find)(void *context, const unsigned char *handle);
    void *context;
};
/* Borrows `cache`. Tickets are used only where the library is safe with them. */
void mbed_use_cache(mbedtls_ssl_config *config, struct mbed_cache *cache);
/* A client's session. False if it could not be resumed. */
bool mbed_save_session(const mbedtls_ssl_context *ssl, struct buffer *out);
bool mbed_offer_session(mbedtls_ssl_context *ssl, const char *bytes, size_t length);

enum mbed_phase {
    MBED_PHASE_OTHER,
    MBED_PHASE_HELLO,       /* waiting for the peer's first message */
    MBED_PHASE_CERTIFICATE, /* for its certificate */
    MBED_PHASE_PROOF,       /* for its signature with that certificate's key */
    MBED_PHASE_DONE,
};
enum mbed_phase mbed_phase(const mbedtls_ssl_context *ssl, bool server);
/* In TLS 1.3, after the step that ends the CERTIFICATE phase: what the peer sent, or NULL. */
mbedtls_x509_crt *mbed_unverified_chain(const mbedtls_ssl_context *ssl);
bool mbed_is_tls13(const mbedtls_ssl_context *ssl);
/* Whether a read only reports a ticket, and should be tried again. */
bool mbed_is_ticket(int code);
bool mbed_is_old_protocol(int code);
bool mbed_is_nothing_in_common(int code);
/* The peer's alert, if that is why a call failed with `code`; otherwise -1. */
int mbed_received_alert(const mbedtls_ssl_context *ssl, int code);
