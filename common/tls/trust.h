/* Whom this end trusts: the CA bundle, the CRLs, and the verification of a peer's chain. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/tls/credentials.h"
#include "common/tls/crl.h"
#include "common/tls/mbed.h"

struct authority;

/* Start from {0}. */
struct trust {
    mbedtls_x509_crt bundle;
    struct authority *authorities; /* one for each CA of the bundle */
    size_t authority_count;
    struct crl_set crls;
    char *ca_file;
    char *crl_file; /* NULL when revocation is off */
    bool leaf_only; /* see struct tls_paths */
    char *pushed_file;
    char *trouble; /* why everyone is refused, or NULL */
};

enum fault {
    FAULT_UNVERIFIED,
    FAULT_NONE,
    FAULT_UNKNOWN_CA,
    FAULT_DATES,
    FAULT_REVOKED,
    FAULT_UNFIT, /* wrong usage, or weak */
    FAULT_NAME,
    FAULT_CRL,       /* this end cannot tell who is revoked */
    FAULT_CRL_EARLY, /* the same, because its clock is behind the CRL's date */
};

/* One check of one chain. Set the first three members; the next four are the result. */
struct verification {
    struct trust *trust;
    enum tls_side holder; /* of the certificate */
    const char *host;     /* that a server must be, or NULL */

    enum fault fault;
    struct error cause;
    struct tls_identity identity;
    int64_t until;

    mbedtls_x509_crt *chain[MBEDTLS_X509_MAX_VERIFY_CHAIN_SIZE]; /* the leaf first */
    uint32_t flags[MBEDTLS_X509_MAX_VERIFY_CHAIN_SIZE];
    size_t length;
};

/* Only a broken CA fails. Free it either way. */
bool trust_load(struct trust *trust, const struct tls_files *files, struct error *error);
void trust_free(struct trust *trust);
/* The library's verify callback, on a struct verification. It overrules only a name mismatch. */
int trust_verify(void *context, mbedtls_x509_crt *certificate, int depth, uint32_t *flags);
/* Has the library verify `chain` with that callback, outside a handshake step. */
void trust_verify_chain(struct verification *verification, mbedtls_x509_crt *chain);
/* Checks the dates and revocation of a CA of the bundle, and of those above it. */
enum fault trust_check_ca(struct trust *trust, mbedtls_x509_crt *ca, int64_t *until);
/* The list in force for a CA, or NULL with the cause. */
const struct crl *trust_current_crl(struct trust *trust, mbedtls_x509_crt *issuer, int64_t now,
                                    struct error *error);
