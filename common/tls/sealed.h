/* The parts of a PKCS#8 key under PBKDF2 and AES-CBC (RFC 8018), which is what OpenSSL writes. */
#pragma once

#include <mbedtls/md.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/tls/pem.h"

#define SEALED_IV_SIZE 16

struct sealed_key {
    struct pem_list file; /* which the rest points into */
    struct der salt, iv, data;
    int64_t rounds;
    mbedtls_md_type_t hash;
    unsigned key_bits;
};

/* False for any other kind of key, and then there is nothing to free. */
bool sealed_key_read(struct sealed_key *sealed, const char *bytes, size_t length);
