/*
 * Writes certificates, requests and CRLs as PEM. No mbedTLS writes CRLs, and its writers for the
 * other two differ in every version, so all three are encoded here and the library only signs.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/strlist.h"
#include "common/tls/identity.h"
#include "common/tls/mbed.h"

/* Names are validated by the caller. */
struct subject {
    const char *name;
    mbedtls_pk_context *key;
    const struct strlist *alt_names;
    const char *role; /* may be NULL */
    bool server;
    bool client;
    const char *serial; /* in hexadecimal */
    int64_t valid_from;
    int64_t valid_until;
};

struct issuer {
    mbedtls_x509_crt certificate;
    mbedtls_pk_context key;
};

struct revocation {
    const char *serial;
    int64_t revoked_at;
};

struct revocation_list {
    int64_t number;
    int64_t issued_at;
    int64_t expires_at;
    struct revocation *items;
    size_t count;
};

void encode_new_serial(char serial[TLS_SERIAL_SIZE]);
/* Without an issuer it makes a self-signed CA. */
bool encode_certificate(const struct subject *subject, struct issuer *issuer, struct buffer *out,
                        struct error *error);
/* Uses the name, the key and the alternative names. */
bool encode_request(const struct subject *subject, struct buffer *out, struct error *error);
bool encode_crl(const struct revocation_list *list, struct issuer *issuer, struct buffer *out,
                struct error *error);
