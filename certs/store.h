/*
 * A CA's directory: ca.pem, ca.key, crl.pem, and ledger.json, which lists every certificate and
 * revocation. The CRL is made from the ledger, so losing it or putting an old one back loses
 * nothing. signed/ has a copy of each certificate, for `rouse broker-config`.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/tls/encode.h"

#define STORE_VERSION 1
#define STORE_LEDGER "ledger.json"
#define STORE_DAYS_MAX 36500
/* New certificates are dated back, for machines whose clock is a little behind. */
#define STORE_BACKDATE_MS HOUR_MS

struct store {
    const char *directory;
    int lock;
    json_t *ledger;
    /* Objects of name, serial, usage, alt_names, expires_at, and perhaps role and revoked_at. */
    json_t *certificates;
    struct issuer issuer; /* after store_load_issuer() */
};

/* Both wait for any other rouse-ca that uses the directory. Close the store either way. */
bool store_open(struct store *store, const char *directory, struct error *error);
/* Makes the directory, refuses one that holds any part of a CA, and starts an unsaved ledger. */
bool store_start(struct store *store, const char *directory, struct error *error);
void store_close(struct store *store);

/* The caller frees it. */
char *store_path(const struct store *store, const char *name);
/* Reads the certificate and the key, asking for its passphrase if it has one. */
bool store_load_issuer(struct store *store, struct error *error);
int64_t store_ca_expires_at(const struct store *store);
bool store_save(const struct store *store, struct error *error);
/* Saves the ledger and then writes the next CRL, and tells how long that is good for. */
bool store_publish_crl(struct store *store, int64_t *expires_at, struct error *error);

/* "valid", "expired" or "revoked" */
const char *store_state_of(const json_t *certificate);
