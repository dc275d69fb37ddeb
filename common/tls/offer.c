/* Judges a file of CRLs that a caller has sent: tls_credentials_judge_crl() of credentials.h. */
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/tls/certificate.h"
#include "common/tls/internal.h"
#include "common/tls/pem.h"

struct offer {
    struct tls_credentials *credentials;
    struct crl_set lists;
    /* For each CA the newest pushed list, whether it came now or earlier. */
    const struct crl **keep;
    size_t keep_count;
    const struct crl *newer, *older;
    bool unkept; /* one of them is in force, but only through the configured file */
    size_t foreign_count;
};

/* The bundle, and then the intermediates above this node's own certificate. Start from NULL. */
static mbedtls_x509_crt *next_ca(const struct offer *offer, mbedtls_x509_crt *ca)
{
    mbedtls_x509_crt *bundle = &offer->credentials->trust.bundle, *last = bundle;
    while (last->next)
        last = last->next;
    do
        ca = !ca ? bundle : ca == last ? offer->credentials->chain.next : ca->next;
    while (ca && !mbed_is_ca(ca));
    return ca;
}

/* A forgery spoils the whole file, or its sender would take it to be in force. */
static bool check_signer(struct offer *offer, const struct crl *crl, struct error *error)
{
    const char *flaw = NULL;
    for (mbedtls_x509_crt *ca = NULL; (ca = next_ca(offer, ca));)
        if (certificate_same_name(&crl->parsed.issuer, &ca->subject) && !(flaw = crl_flaw(crl, ca)))
            return true;
    offer->foreign_count += !flaw;
    return !flaw || error_set(error, "the CRL of \"%s\" is no good: %s",
                              certificate_label(&crl->parsed.issuer).text, flaw);
}

static void keep(struct offer *offer, const struct crl *crl)
{
    for (size_t i = 0; i < offer->keep_count; i++)
        if (offer->keep[i] == crl)
            return;
    offer->keep = xrealloc(offer->keep, (offer->keep_count + 1) * sizeof(struct crl *));
    offer->keep[offer->keep_count++] = crl;
}

static const struct crl *find_pushed(const struct trust *trust, mbedtls_x509_crt *ca)
{
    const struct crl *newest = NULL;
    for (size_t i = 0; i < trust->crls.count; i++) {
        const struct crl *crl = trust->crls.items[i];
        if (crl->file == trust->pushed_file &&
            certificate_same_name(&crl->parsed.issuer, &ca->subject) && !crl_flaw(crl, ca) &&
            (!newest || crl_compare(crl, newest) > 0))
            newest = crl;
    }
    return newest;
}

static bool weigh(struct offer *offer, mbedtls_x509_crt *ca, struct error *error)
{
    struct trust *trust = &offer->credentials->trust;
    const struct crl *current = crl_set_choose(&trust->crls, ca, NULL);
    const struct crl *offered = crl_set_choose(&offer->lists, ca, NULL);
    int order = !offered ? 0 : !current ? 1 : crl_compare(offered, current);
    if (order > 0) {
        offer->newer = offer->newer ? offer->newer : offered;
        keep(offer, offered);
        /* One that is out of date would lock everyone out, the sender included. */
        return crl_is_current(offered, clock_wall_ms(), error);
    }
    if (order < 0)
        offer->older = offered;
    /* Even where the configured file is as new, since an older one may be put back there. */
    const struct crl *pushed = find_pushed(trust, ca);
    if (offered && order == 0 && (!pushed || crl_compare(offered, pushed) > 0)) {
        offer->unkept = true;
        pushed = offered;
    }
    if (pushed)
        keep(offer, pushed);
    return true;
}

static enum tls_offer judge(struct offer *offer, struct error *message)
{
    for (size_t i = 0; i < offer->lists.count; i++)
        if (!check_signer(offer, offer->lists.items[i], message))
            return TLS_OFFER_REFUSED;
    if (offer->foreign_count == offer->lists.count) {
        error_set(message, "the CRL of \"%s\" is not from a CA of this node",
                  certificate_label(&offer->lists.items[0]->parsed.issuer).text);
        return TLS_OFFER_REFUSED;
    }
    for (mbedtls_x509_crt *ca = NULL; (ca = next_ca(offer, ca));)
        if (!weigh(offer, ca, message))
            return TLS_OFFER_REFUSED;
    const struct crl *newer = offer->newer, *older = offer->older;
    if (newer)
        error_set(message, "took the CRL of \"%s\" from %s, with %zu revoked",
                  certificate_label(&newer->parsed.issuer).text, clock_date(newer->issued_at).text,
                  newer->entry_count);
    else if (older)
        error_set(message, "the CRL of \"%s\" from %s is older than the one in force",
                  certificate_label(&older->parsed.issuer).text, clock_date(older->issued_at).text);
    else
        error_set(message, "this CRL is already in force");
    if (offer->foreign_count)
        error_set(message, "%s; ignored %zu from other CAs", message->text, offer->foreign_count);
    return newer ? TLS_OFFER_NEWER : older ? TLS_OFFER_REFUSED : TLS_OFFER_KNOWN;
}

enum tls_offer tls_credentials_judge_crl(struct tls_credentials *credentials, const char *bytes,
                                         size_t length, struct buffer *merged,
                                         struct error *message)
{
    struct offer offer = {.credentials = credentials};
    enum tls_offer verdict = TLS_OFFER_REFUSED;
    if (!credentials->trust.crl_file)
        error_set(message, "revocation is turned off on this node (crl = none)");
    else if (!crl_set_add(&offer.lists, "offer", bytes, length, message))
        error_set(message, "cannot read the CRL: %s", message->text);
    else
        verdict = judge(&offer, message);
    bool news = verdict == TLS_OFFER_NEWER || (verdict == TLS_OFFER_KNOWN && offer.unkept);
    for (size_t i = 0; news && i < offer.keep_count; i++)
        pem_write(merged, PEM_CRL, DER_OF(offer.keep[i]->parsed.raw));
    free(offer.keep);
    crl_set_free(&offer.lists);
    return verdict;
}
