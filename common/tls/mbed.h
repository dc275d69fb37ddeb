/*
 * Keys, certificates and signatures, where mbedTLS 2.28, 3.6 and 4.1 differ. Only this and
 * mbed_ssl.h test the library's version or read its private members, and neither writes to one.
 * An `int` result is the library's: 0, or a negative code for mbed_explain().
 */
#pragma once

#include <mbedtls/ssl.h>
#include <mbedtls/version.h>
#include <mbedtls/x509_crt.h>
#include <mbedtls/x509_csr.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/tls/der.h"

#if MBEDTLS_VERSION_NUMBER < 0x021c0000 ||                                                         \
    (MBEDTLS_VERSION_MAJOR == 3 && MBEDTLS_VERSION_NUMBER < 0x03060100) ||                         \
    (MBEDTLS_VERSION_MAJOR == 4 && MBEDTLS_VERSION_MINOR < 1)
#error "rouse needs mbedTLS 2.28, 3.6.1 or later in 3.6, or 4.1 and later"
#endif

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
/* The same, in the form that the library calls. */
int mbed_random_callback(void *context, unsigned char *bytes, size_t length);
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
