/*
 * The one place that knows how mbedTLS 2.28, 3.6 and 4.1 differ, and the only one that looks into
 * the library's private fields. What is the same in all three is called directly. An `int` result
 * is the library's: 0, or a negative code for mbed_explain().
 */
#pragma once

#include <mbedtls/ssl.h>
#include <mbedtls/x509_crt.h>
#include <mbedtls/x509_csr.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/tls/der.h"

#define MBED_SHA256_SIZE 32
#define MBED_RSA_BITS_MIN 2048

struct mbed_text {
    char text[200];
};

/* "mbedTLS 2.28.3": the library that is running. */
const char *mbed_version(void);
/* Before any other call, and again after a fork. Cheap when there is nothing to do. */
void mbed_prepare(void);
struct mbed_text mbed_explain(int code);
void mbed_random(void *bytes, size_t length);
void mbed_sha256(const void *bytes, size_t length, unsigned char digest[MBED_SHA256_SIZE]);

/* PEM must end in a NUL that `length` counts. `passphrase` may be NULL. */
int mbed_parse_key(mbedtls_pk_context *key, const char *bytes, size_t length,
                   const char *passphrase);
/* RSA of that size, or P-256 for 0. */
int mbed_generate_key(mbedtls_pk_context *key, int rsa_bits);
int mbed_check_pair(mbedtls_pk_context *public_key, mbedtls_pk_context *private_key);
/* For a key that will be used often. Do it to both halves of a pair, or they no longer match. */
void mbed_keep_tables(mbedtls_pk_context *key);
bool mbed_key_is_rsa(const mbedtls_pk_context *key);
/* Adds the signature of the bytes' SHA-256. */
int mbed_sign(mbedtls_pk_context *key, const void *bytes, size_t length, struct buffer *signature);

/* SHA-256 or better; RSA from 2048 bits, P-256, P-384 or P-521. */
const mbedtls_x509_crt_profile *mbed_profile(void);
bool mbed_key_is_strong(const mbedtls_pk_context *key);
bool mbed_is_ca(const mbedtls_x509_crt *certificate);
bool mbed_crl_hash_is_strong(const mbedtls_x509_crl *crl);
bool mbed_certificate_signed_by(const mbedtls_x509_crt *certificate, mbedtls_pk_context *key);
bool mbed_crl_signed_by(const mbedtls_x509_crl *crl, mbedtls_pk_context *key);
bool mbed_request_signed(mbedtls_x509_csr *request);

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
/* A client's session, without the peer's certificate. False if it could not be resumed. */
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
/* In the CERTIFICATE phase: the next step's message, or nothing if that is of another kind. */
int mbed_peek_certificates(mbedtls_ssl_context *ssl, struct der *message);
bool mbed_is_tls13(const mbedtls_ssl_context *ssl);
/* Whether a read only reports a ticket, and should be tried again. */
bool mbed_is_ticket(int code);
bool mbed_is_old_protocol(int code);
bool mbed_is_nothing_in_common(int code);
/* After MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE. */
int mbed_received_alert(const mbedtls_ssl_context *ssl);
/*
 * Sends a fatal alert in the CERTIFICATE or PROOF phase. What the library wrote in the failed step
 * must have been thrown away.
 */
void mbed_refuse(mbedtls_ssl_context *ssl, bool server, int alert);
