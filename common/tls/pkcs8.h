/*
 * The parts of a PKCS#8 key that is encrypted with PBKDF2 and AES-CBC (RFC 8018). That is what
 * OpenSSL writes, and what mbedTLS 2.28 cannot read by itself.
 */
#pragma once

#include <mbedtls/md.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/tls/pem.h"

#define PKCS8_IV_SIZE 16

struct pkcs8 {
    struct pem_list file; /* which the rest points into */
    struct der salt, iv, data;
    int64_t rounds;
    mbedtls_md_type_t hash;
    unsigned key_bits;
};

/* False for any other kind of key, and then there is nothing to free. */
bool pkcs8_read(struct pkcs8 *pkcs8, const char *bytes, size_t length);
