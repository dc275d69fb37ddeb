/*
 * Who may connect to a broker: those of a CA's certificates that are in force, and the user that
 * nats-server will take each for. A certificate's names were chosen by whoever asked for it.
 */
#pragma once

#include "common/base/error.h"
#include "common/base/strlist.h"
#include "common/tls/mbed.h"

struct member {
    char *file;
    char *name; /* its CN, in lower case */
    char *user; /* its CN if that is also an alternative name, which is fast; else its subject */
    struct strlist aliases; /* all that the server tries before the subject, in its order */
    char key_hash[2 * MBED_SHA256_SIZE + 1];
    bool is_node;
    bool is_admin;
    bool is_impostor; /* its key could get in under another name, so it must be kept out */
};

/* Start from {0}. */
struct members {
    struct member *items; /* sorted by user */
    size_t count;
    struct strlist left_out; /* why, for each certificate that is; unescaped */
    size_t revoked_count;    /* these and the expired are only counted */
    size_t expired_count;
};

/* `paths` are the CA's directory, and then further certificates. Free the result either way. */
bool members_read(struct members *members, const struct strlist *paths,
                  const struct strlist *admins, struct error *error);
void members_free(struct members *members);
