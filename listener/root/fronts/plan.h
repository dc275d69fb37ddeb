/* All that a front is started with, as it was at one moment. The files are copied, never parsed. */
#pragma once

#include "listener/front/front.h"
#include "listener/root/fronts/gateway.h"
#include "listener/root/fronts/sealed.h"

#define PUSHED_CRL_NAME "pushed-crl.pem"

/* Start from {0}. */
struct plan {
    struct sealed files[FRONT_OFFERED_CRL];
    char *crl_problem; /* why the CRL could not be read, or NULL */
    uid_t uid;
    gid_t gid;
    struct network *allow_from;
    size_t network_count;
    int64_t session_lifetime_ms;
    unsigned sockets_version;
};

/*
 * Fails if the CA, the certificate or the key cannot be read, or the user is unknown. The rest of
 * the plan is good even then. Free it either way.
 */
bool plan_read(struct plan *plan, const struct gateway_settings *settings, struct error *error);
/* Gives `plan` the CA, certificate, key and user of another. */
bool plan_borrow_identity(struct plan *plan, const struct plan *lender, struct error *error);
/* Frees what `copy` held first. */
bool plan_copy(struct plan *copy, const struct plan *original, struct error *error);
bool plan_same_identity(const struct plan *a, const struct plan *b);
bool plan_same_crl(const struct plan *a, const struct plan *b);
bool plan_equal(const struct plan *a, const struct plan *b);
void plan_free(struct plan *plan);
