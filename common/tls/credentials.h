/*
 * This end's certificate and key, and whom it trusts. In common/tls/, only files.c and passphrase.c
 * open anything. The rest needs getrandom, the clocks, memory, and a stream's own socket.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/tls/files.h"
#include "common/tls/identity.h"

#define TLS_PASSPHRASE_SIZE 1024

enum tls_side {
    TLS_CLIENT,
    TLS_SERVER,
};

struct crl_info;
struct tls_credentials;

/* Called once, for an encrypted key only. Fills TLS_PASSPHRASE_SIZE bytes at most with a string. */
typedef bool tls_ask_passphrase(const char *key_file, char *passphrase, struct error *error);

/* Call once while files can still be opened, in a process that will be confined. */
void tls_prepare(void);

/*
 * Parses, and does no public-key work. NULL means a broken CA, certificate or key. A broken CRL
 * gives credentials that refuse every peer: see tls_credentials_check_crl(). `ask` may be NULL.
 * Nothing of `files` is kept, so free (and thereby wipe) them at once.
 */
struct tls_credentials *tls_credentials_parse(const struct tls_files *files,
                                              tls_ask_passphrase *ask, struct error *error);
/* Which file made tls_credentials_parse() fail. It asks for no passphrase. */
enum tls_part tls_credentials_find_fault(const struct tls_files *files);
void tls_credentials_free(struct tls_credentials *credentials);

/* The CRL file was readable. Free of cost; the first part of tls_credentials_check_crl(). */
bool tls_credentials_crl_parsed(const struct tls_credentials *credentials, struct error *error);
/*
 * These three cost public-key work, once. None is needed for safety, as a handshake checks what it
 * relies on: they are there to explain trouble early.
 */
/* The key is sound. That it is the certificate's was seen when it was parsed. */
bool tls_credentials_check_key(struct tls_credentials *credentials, struct error *error);
/* Every CA has a CRL that it signed and that is in date. Callers under one that has not fail. */
bool tls_credentials_check_crl(struct tls_credentials *credentials, struct error *error);
/* A peer with the same CA and CRL would accept this end's certificate on that side. */
bool tls_credentials_check_own(struct tls_credentials *credentials, enum tls_side side,
                               struct error *error);

const struct tls_identity *tls_credentials_identity(const struct tls_credentials *credentials);
/* When the first of the CRLs in force runs out; 0 for never. Checks their signatures, once. */
int64_t tls_credentials_crl_expires_at(struct tls_credentials *credentials);
/* Describes the CRL in force for each CA, `most` at most, and returns how many. Likewise. */
size_t tls_credentials_list_crls(struct tls_credentials *credentials, struct crl_info *crls,
                                 size_t most);
bool tls_credentials_key_was_encrypted(const struct tls_credentials *credentials);
/* Refuses every peer from now on, as with a broken CRL: for one that could not be read safely. */
void tls_credentials_refuse_all(struct tls_credentials *credentials, const char *cause);

enum tls_offer {
    TLS_OFFER_REFUSED,
    TLS_OFFER_KNOWN,
    TLS_OFFER_NEWER,
};
/*
 * Compares CRLs from a caller with those in force, which it does not change. `message` is always
 * set. If there is more to keep, or with `keep_known`, `merged` gets the next `pushed_crl`.
 */
enum tls_offer tls_credentials_judge_crl(struct tls_credentials *credentials, const char *bytes,
                                         size_t length, bool keep_known, struct buffer *merged,
                                         struct error *message);
