/*
 * Limits on a peer's chain, checked before any signature is. The library verifies each certificate
 * against the others before it finds that none leads to our CA, and a stranger can choose keys
 * with which that takes seconds.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/tls/mbed.h"

#define PRECHECK_CHAIN_MAX 5

/* Whether checking one signature by this certificate's key would take long. */
bool precheck_key_is_slow(const mbedtls_x509_crt *certificate);
bool precheck_chain(const mbedtls_x509_crt *chain, struct error *error);

/* Finds the chain in a TLS 1.2 handshake, which is not encrypted. Start from {0}. */
struct precheck {
    unsigned char header[5]; /* of the current record */
    size_t header_length;
    size_t record_left;
    struct buffer messages; /* the unfinished handshake message */
    bool done;
};

/*
 * Takes the peer's bytes, as the library does, and fails once they complete a chain that is over
 * the limits. What is malformed passes, for the library to refuse without verifying it.
 */
bool precheck_feed(struct precheck *precheck, const unsigned char *bytes, size_t length,
                   struct error *error);
/* Frees its memory, and makes it pass all that follows. */
void precheck_stop(struct precheck *precheck);
