/* See credentials.h. The files are the admin's; only an offered CRL comes from the network. */
#include "common/tls/credentials.h"

#include <stdlib.h>
#include <time.h>

#include "common/clock.h"
#include "common/tls/certificate.h"
#include "common/tls/internal.h"
#include "common/tls/key.h"
#include "common/tls/pem.h"

void tls_prepare(void)
{
    /* The library calls gmtime_r(), whose first call reads the time zone. */
    time_t now = time(NULL);
    struct tm calendar;
    gmtime_r(&now, &calendar);
    mbed_prepare();
}

static bool key_mismatch(const struct tls_credentials *credentials, struct error *error)
{
    return error_set(error, "%s: the key does not match the certificate \"%s\" in %s",
                     credentials->key_file, certificate_label(&credentials->chain.subject).text,
                     credentials->cert_file);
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
        !certificate_parse(&credentials->chain, &files->cert, error) ||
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
static bool needs_crl(const struct trust *trust, const mbedtls_x509_crt *certificate)
{
    return trust->crl_file && mbed_is_ca(certificate) &&
           certificate_time(&certificate->valid_to) >= clock_wall_ms();
}

bool tls_credentials_check_crl(struct tls_credentials *credentials, struct error *error)
{
    struct trust *trust = &credentials->trust;
    if (!tls_credentials_crl_parsed(credentials, error))
        return false;
    for (mbedtls_x509_crt *ca = &trust->bundle; ca; ca = ca->next)
        if (needs_crl(trust, ca) && !trust_current_crl(trust, ca, clock_wall_ms(), error))
            return false;
    return true;
}

int64_t tls_credentials_crl_expires_at(struct tls_credentials *credentials)
{
    struct trust *trust = &credentials->trust;
    int64_t first = INT64_MAX;
    for (mbedtls_x509_crt *ca = &trust->bundle; ca; ca = ca->next) {
        const struct crl *crl =
            needs_crl(trust, ca) ? crl_set_choose(&trust->crls, ca, NULL) : NULL;
        if (crl && crl->expires_at < first)
            first = crl->expires_at;
    }
    return first == INT64_MAX ? 0 : first;
}

bool tls_credentials_check_own(struct tls_credentials *credentials, enum tls_side side,
                               struct error *error)
{
    if (!credentials->own_checked[side]) {
        struct judgement judgement = {.trust = &credentials->trust, .holder = side};
        uint32_t flags;
        error_set(&judgement.cause, "the certificate's chain is too long");
        mbedtls_x509_crt_verify_with_profile(&credentials->chain, &credentials->trust.bundle, NULL,
                                             mbed_profile(), NULL, &flags, trust_verify,
                                             &judgement);
        if (judgement.fault != FAULT_NONE)
            credentials->own_trouble[side] =
                xasprintf("%s: %s", credentials->cert_file, judgement.cause.text);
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

/* Judging one offer. The lists to keep are the newest for each CA, whether offered or in force. */
struct offer {
    struct crl_set lists;
    const struct crl **keep;
    size_t keep_count;
    const struct crl *newer, *known;
    struct error refusal;
};

static void keep_list(struct offer *offer, const struct crl *crl)
{
    for (size_t i = 0; i < offer->keep_count; i++)
        if (offer->keep[i] == crl)
            return;
    offer->keep = xrealloc(offer->keep, (offer->keep_count + 1) * sizeof(struct crl *));
    offer->keep[offer->keep_count++] = crl;
}

/* False if the whole offer must be refused. */
static bool weigh(struct offer *offer, struct trust *trust, mbedtls_x509_crt *ca)
{
    const struct crl *current = crl_set_choose(&trust->crls, ca, NULL);
    const struct crl *offered = crl_set_choose(&offer->lists, ca, NULL);
    int order = !offered ? -1 : !current ? 1 : crl_compare(offered, current);
    if (order > 0) {
        /* Taking it would lock everyone out, the sender included. */
        if (!crl_is_current(offered, clock_wall_ms(), &offer->refusal))
            return false;
        offer->newer = offered;
        keep_list(offer, offered);
        return true;
    }
    if (current && current->file == trust->pushed_file)
        keep_list(offer, current);
    if (order == 0)
        offer->known = offered;
    else if (offered)
        error_set(&offer->refusal, "the CRL of \"%s\" from %s is older than the one in force",
                  certificate_label(&ca->subject).text, clock_date(offered->issued_at).text);
    return true;
}

static enum tls_offer judge(struct offer *offer, struct tls_credentials *credentials,
                            struct error *message)
{
    struct trust *trust = &credentials->trust;
    bool ok = true;
    for (mbedtls_x509_crt *ca = &trust->bundle; ok && ca; ca = ca->next)
        ok = !mbed_is_ca(ca) || weigh(offer, trust, ca);
    /* The intermediates above this node's own certificate need not be in the bundle. */
    for (mbedtls_x509_crt *ca = credentials->chain.next; ok && ca; ca = ca->next)
        ok = !mbed_is_ca(ca) || weigh(offer, trust, ca);
    if (ok && offer->newer) {
        error_set(message, "took the CRL of \"%s\" from %s, with %zu revoked",
                  certificate_label(&offer->newer->parsed.issuer).text,
                  clock_date(offer->newer->issued_at).text, offer->newer->entry_count);
        return TLS_OFFER_NEWER;
    }
    if (offer->refusal.text[0])
        *message = offer->refusal;
    else if (offer->known)
        error_set(message, "this CRL is already in force");
    else
        error_set(message,
                  "the CRL in the name of \"%s\" is not signed by a CA of this node, with SHA-256 "
                  "or better",
                  certificate_label(&offer->lists.items[0]->parsed.issuer).text);
    return offer->known && !offer->refusal.text[0] ? TLS_OFFER_KNOWN : TLS_OFFER_REFUSED;
}

enum tls_offer tls_credentials_judge_crl(struct tls_credentials *credentials, const char *bytes,
                                         size_t length, struct buffer *merged,
                                         struct error *message)
{
    struct offer offer = {0};
    enum tls_offer verdict = TLS_OFFER_REFUSED;
    if (!credentials->trust.crl_file)
        error_set(message, "revocation is turned off on this node (crl = none)");
    else if (!crl_set_add(&offer.lists, "offer", bytes, length, message))
        error_set(message, "cannot read the CRL: %s", message->text);
    else
        verdict = judge(&offer, credentials, message);
    for (size_t i = 0; verdict == TLS_OFFER_NEWER && i < offer.keep_count; i++)
        pem_write(merged, PEM_CRL, DER_OF(offer.keep[i]->parsed.raw));
    free(offer.keep);
    crl_set_free(&offer.lists);
    return verdict;
}
