/* Revocation lists, and which of them speaks for a CA. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/tls/der.h"
#include "common/tls/mbed.h"

struct crl {
    mbedtls_x509_crl parsed;
    struct der number;
    size_t entry_count;
    int64_t issued_at;
    int64_t expires_at; /* INT64_MAX when it names no end */
    const char *file;
};

struct crl_choice;

/* Start from {0}. */
struct crl_set {
    struct crl **items;
    size_t count;
    struct crl_choice *choices;
    size_t choice_count;
};

/* Adds all of a file's lists or none. Borrows `file`, the name for messages. */
bool crl_set_add(struct crl_set *set, const char *file, const char *bytes, size_t length,
                 struct error *error);
/*
 * The newest list that `issuer` signed. Signatures are checked once and the answer is remembered,
 * so ask only about an issuer that is trusted. Without one, a phrase says what was found instead.
 */
const struct crl *crl_set_choose(struct crl_set *set, mbedtls_x509_crt *issuer,
                                 const char **why_none);
void crl_set_free(struct crl_set *set);

/* Why a list in that CA's name does not speak for it, or NULL. */
const char *crl_signature_fault(const struct crl *crl, mbedtls_x509_crt *issuer);
/* Above zero if `a` is the newer of two lists from one issuer. */
int crl_compare(const struct crl *a, const struct crl *b);
bool crl_is_current(const struct crl *crl, int64_t now, struct error *error);
/* NULL if the list does not have that certificate. */
const mbedtls_x509_crl_entry *crl_find(const struct crl *crl, const mbedtls_x509_crt *certificate);
/* Allowing for skew. */
int64_t crl_usable_until(const struct crl *crl);
