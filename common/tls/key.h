/* Private keys: PKCS#1, SEC1 or PKCS#8; PEM or DER; plain or under a passphrase. */
#pragma once

#include <stdbool.h>

#include "common/tls/credentials.h"
#include "common/tls/mbed.h"

/* `ask` may be NULL. Free the key either way. */
bool key_parse(mbedtls_pk_context *key, const struct tls_file *file, tls_ask_passphrase *ask,
               bool *encrypted, struct error *error);
/* RSA of that size, or P-256 for 0. `pem` gets the private key: use secret_free() either way. */
bool key_generate(mbedtls_pk_context *key, int rsa_bits, struct buffer *pem, struct error *error);
/* Adds the encoded SubjectPublicKeyInfo. */
bool key_write_public(mbedtls_pk_context *key, struct buffer *out);
/* Compares the public halves, which costs no arithmetic. */
bool key_same_public(mbedtls_pk_context *a, mbedtls_pk_context *b);
