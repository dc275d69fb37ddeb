/* See credentials.h. The files are the admin's own. */
#include "common/tls/credentials.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/protocol/info.h"
#include "common/tls/certificate.h"
#include "common/tls/credentials_private.h"
#include "common/tls/key.h"

void tls_prepare(void)
{
    mbed_prepare();
}

static bool key_mismatch(const struct tls_credentials *credentials, struct error *error)
{
    return error_set(error, "%s: the key does not match the certificate \"%s\" in %s",
                     credentials->key_file, certificate_label(&credentials->chain.subject).text,
                     credentials->cert_file);
}

static bool parse_own_chain(mbedtls_x509_crt *chain, const struct tls_file *file,
                            struct error *error)
{
    if (!certificate_parse(chain, file, error))
        return false;
    for (const mbedtls_x509_crt *ca = chain->next; ca; ca = ca->next)
        if (!certificate_can_be_sent(ca))
            return error_set(error,
                             "%s: the CA \"%s\" has critical name constraints, which no peer can "
                             "read in a handshake; move it to the ca file of both ends",
                             file->name, certificate_label(&ca->subject).text);
    return true;
}

struct tls_credentials *tls_credentials_parse(const struct tls_files *files,
                                              tls_ask_passphrase *ask, struct error *error)
{
    mbed_prepare();
    struct tls_credentials *credentials = xcalloc(1, sizeof *credentials);
    mbedtls_x509_crt_init(&credentials->chain);
    mbedtls_pk_init(&credentials->key);
    credentials->cert_file = xstrdup(files->cert.name);
    credentials->key_file = xstrdup(files->key.name);
    if (!trust_load(&credentials->trust, files, error) ||
        !parse_own_chain(&credentials->chain, &files->cert, error) ||
        !key_parse(&credentials->key, &files->key, ask, &credentials->key_was_encrypted, error) ||
        !(key_same_public(&credentials->chain.pk, &credentials->key) ||
          key_mismatch(credentials, error))) {
        tls_credentials_free(credentials);
        return NULL;
    }
    struct error ignored; /* a bad name is for the peer to refuse */
    certificate_identify(&credentials->chain, &credentials->identity, &ignored);
    return credentials;
}

enum tls_part tls_credentials_find_fault(const struct tls_files *files)
{
    struct trust trust = {0};
    mbedtls_x509_crt chain;
    struct error unused;
    mbedtls_x509_crt_init(&chain);
    enum tls_part part = !trust_load(&trust, files, &unused)               ? TLS_PART_CA
                         : !parse_own_chain(&chain, &files->cert, &unused) ? TLS_PART_CERT
                                                                           : TLS_PART_KEY;
    mbedtls_x509_crt_free(&chain);
    trust_free(&trust);
    return part;
}

void tls_credentials_free(struct tls_credentials *credentials)
{
    if (!credentials)
        return;
    trust_free(&credentials->trust);
    mbedtls_x509_crt_free(&credentials->chain);
    mbedtls_pk_free(&credentials->key);
    free(credentials->cert_file);
    free(credentials->key_file);
    free(credentials->own_trouble[TLS_CLIENT]);
    free(credentials->own_trouble[TLS_SERVER]);
    free(credentials);
}

bool tls_credentials_crl_parsed(const struct tls_credentials *credentials, struct error *error)
{
    return !credentials->trust.trouble || error_set(error, "%s", credentials->trust.trouble);
}

bool tls_credentials_check_key(struct tls_credentials *credentials, struct error *error)
{
    return mbed_check_pair(&credentials->chain.pk, &credentials->key) == 0 ||
           key_mismatch(credentials, error);
}

/* An expired CA vouches for nobody, so it may stay in the bundle without a CRL. */
static bool needs_crl(const struct tls_credentials *credentials, const mbedtls_x509_crt *ca)
{
    const struct trust *trust = &credentials->trust;
    if (trust->leaf_only && !certificate_same_name(&ca->subject, &credentials->chain.issuer))
        return false;
    return trust->crl_file && mbed_is_ca(ca) && certificate_time(&ca->valid_to) >= clock_wall_ms();
}

bool tls_credentials_check_crl(struct tls_credentials *credentials, struct error *error)
{
    struct trust *trust = &credentials->trust;
    if (!tls_credentials_crl_parsed(credentials, error))
        return false;
    for (mbedtls_x509_crt *ca = &trust->bundle; ca; ca = ca->next)
        if (needs_crl(credentials, ca) && !trust_current_crl(trust, ca, clock_wall_ms(), error))
            return false;
    return true;
}

int64_t tls_credentials_crl_expires_at(struct tls_credentials *credentials)
{
    struct trust *trust = &credentials->trust;
    int64_t first = INT64_MAX;
    for (mbedtls_x509_crt *ca = &trust->bundle; ca; ca = ca->next) {
        const struct crl *crl =
            needs_crl(credentials, ca) ? crl_set_choose(&trust->crls, ca, NULL) : NULL;
        if (crl && crl->expires_at < first)
            first = crl->expires_at;
    }
    return first == INT64_MAX ? 0 : first;
}

size_t tls_credentials_list_crls(struct tls_credentials *credentials, struct crl_info *crls,
                                 size_t most)
{
    struct trust *trust = &credentials->trust;
    size_t count = 0;
    for (mbedtls_x509_crt *ca = &trust->bundle; ca && count < most; ca = ca->next) {
        const struct crl *crl =
            needs_crl(credentials, ca) ? crl_set_choose(&trust->crls, ca, NULL) : NULL;
        if (!crl)
            continue;
        unsigned char digest[MBED_SHA256_SIZE];
        mbed_sha256(ca->pk_raw.p, ca->pk_raw.len, digest);
        for (size_t i = 0; i < sizeof digest; i++)
            snprintf(crls[count].ca_key + 2 * i, 3, "%02x", digest[i]);
        crls[count++].issued_at = crl->issued_at;
    }
    return count;
}

bool tls_credentials_check_own(struct tls_credentials *credentials, enum tls_side side,
                               struct error *error)
{
    if (!credentials->own_checked[side]) {
        struct verification verification = {.trust = &credentials->trust, .holder = side};
        trust_verify_chain(&verification, &credentials->chain);
        if (verification.fault != FAULT_NONE)
            credentials->own_trouble[side] =
                xasprintf("%s: %s", credentials->cert_file, verification.cause.text);
        credentials->own_checked[side] = true;
    }
    return !credentials->own_trouble[side] ||
           error_set(error, "%s", credentials->own_trouble[side]);
}

const struct tls_identity *tls_credentials_identity(const struct tls_credentials *credentials)
{
    return &credentials->identity;
}

bool tls_credentials_key_was_encrypted(const struct tls_credentials *credentials)
{
    return credentials->key_was_encrypted;
}

void tls_credentials_refuse_all(struct tls_credentials *credentials, const char *cause)
{
    free(credentials->trust.trouble);
    credentials->trust.trouble = xstrdup(cause);
}
