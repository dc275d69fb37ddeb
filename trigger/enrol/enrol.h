/*
 * Getting an admin's certificate from Puppet's CA, by the HTTP API that agents use. The server is
 * a stranger until the fingerprint of its CA file has been given or confirmed.
 */
#pragma once

#include "common/config/tls_paths.h"
#include "trigger/enrol/https.h"

#define ENROL_PORT 8140

/* All is borrowed. */
struct enrol_plan {
    const char *name; /* has passed enrol_check_name() */
    struct https_server server;
    const char *fingerprint; /* as typed, or NULL to ask */
    struct tls_paths paths;  /* where the four files belong */
    int64_t wait_ms;         /* for the signature */
};

bool enrol_check_name(const char *name, struct error *error);
/*
 * Goes on from whatever an earlier call left, and replaces no file but the CRL. Tells of its
 * progress, and returns the exit status.
 */
int enrol_run(const struct enrol_plan *plan);
