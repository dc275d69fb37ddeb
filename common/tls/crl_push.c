/* Decides which of the CRLs that a caller has pushed are kept. See tls_credentials_judge_crl(). */
#include <stdlib.h>

#include "common/base/clock.h"
#include "common/tls/certificate.h"
#include "common/tls/credentials_private.h"
#include "common/tls/pem.h"

struct push {
    struct tls_credentials *credentials;
    struct crl_set lists;
    /* For each CA the newest pushed list, whether it came now or earlier. */
    const struct crl **keep;
    size_t keep_count;
    const struct crl *newer, *older;
    bool needs_saving; /* one of them is in force, but only through the configured file */
    size_t foreign_count;
};

/* The bundle, and then the intermediates above this node's own certificate. Start from NULL. */
static mbedtls_x509_crt *next_ca(const struct push *push, mbedtls_x509_crt *ca)
{
    mbedtls_x509_crt *bundle = &push->credentials->trust.bundle, *last = bundle;
    while (last->next)
        last = last->next;
    do
        ca = !ca ? bundle : ca == last ? push->credentials->chain.next : ca->next;
    while (ca && !mbed_is_ca(ca));
    return ca;
}

/* One forged list fails the whole file. Otherwise its sender would think it was in force. */
static bool check_signer(struct push *push, const struct crl *crl, struct error *error)
{
    const char *flaw = NULL;
    for (mbedtls_x509_crt *ca = NULL; (ca = next_ca(push, ca));)
        if (certificate_same_name(&crl->parsed.issuer, &ca->subject) &&
            !(flaw = crl_signature_fault(crl, ca)))
            return true;
    push->foreign_count += !flaw;
    return !flaw || error_set(error, "the CRL of \"%s\" is no good: %s",
                              certificate_label(&crl->parsed.issuer).text, flaw);
}

static void keep(struct push *push, const struct crl *crl)
{
    for (size_t i = 0; i < push->keep_count; i++)
        if (push->keep[i] == crl)
            return;
    push->keep = xrealloc(push->keep, (push->keep_count + 1) * sizeof(struct crl *));
    push->keep[push->keep_count++] = crl;
}

static const struct crl *find_pushed(const struct trust *trust, mbedtls_x509_crt *ca)
{
    const struct crl *newest = NULL;
    for (size_t i = 0; i < trust->crls.count; i++) {
        const struct crl *crl = trust->crls.items[i];
        if (crl->file == trust->pushed_file &&
            certificate_same_name(&crl->parsed.issuer, &ca->subject) &&
            !crl_signature_fault(crl, ca) && (!newest || crl_compare(crl, newest) > 0))
            newest = crl;
    }
    return newest;
}

static bool compare_for_ca(struct push *push, mbedtls_x509_crt *ca, struct error *error)
{
    struct trust *trust = &push->credentials->trust;
    const struct crl *current = crl_set_choose(&trust->crls, ca, NULL);
    const struct crl *sent = crl_set_choose(&push->lists, ca, NULL);
    int order = !sent ? 0 : !current ? 1 : crl_compare(sent, current);
    if (order > 0) {
        push->newer = push->newer ? push->newer : sent;
        keep(push, sent);
        /* One that is out of date would lock everyone out, the sender included. */
        return crl_is_current(sent, clock_wall_ms(), error);
    }
    if (order < 0)
        push->older = sent;
    /* Even where the configured file is as new, since an older one may be put back there. */
    const struct crl *pushed = find_pushed(trust, ca);
    if (sent && order == 0 && (!pushed || crl_compare(sent, pushed) > 0)) {
        push->needs_saving = true;
        pushed = sent;
    }
    if (pushed)
        keep(push, pushed);
    return true;
}

static enum tls_offer compare_all(struct push *push, struct error *message)
{
    for (size_t i = 0; i < push->lists.count; i++)
        if (!check_signer(push, push->lists.items[i], message))
            return TLS_OFFER_REFUSED;
    if (push->foreign_count == push->lists.count) {
        error_set(message, "the CRL of \"%s\" is not from a CA of this node",
                  certificate_label(&push->lists.items[0]->parsed.issuer).text);
        return TLS_OFFER_REFUSED;
    }
    for (mbedtls_x509_crt *ca = NULL; (ca = next_ca(push, ca));)
        if (!compare_for_ca(push, ca, message))
            return TLS_OFFER_REFUSED;
    const struct crl *newer = push->newer, *older = push->older;
    if (newer)
        error_set(message, "took the CRL of \"%s\" from %s, with %zu revoked",
                  certificate_label(&newer->parsed.issuer).text, clock_date(newer->issued_at).text,
                  newer->entry_count);
    else if (older)
        error_set(message, "the CRL of \"%s\" from %s is older than the one in force",
                  certificate_label(&older->parsed.issuer).text, clock_date(older->issued_at).text);
    else
        error_set(message, "this CRL is already in force");
    if (push->foreign_count)
        error_set(message, "%s; ignored %zu from other CAs", message->text, push->foreign_count);
    return newer ? TLS_OFFER_NEWER : older ? TLS_OFFER_REFUSED : TLS_OFFER_KNOWN;
}

enum tls_offer tls_credentials_judge_crl(struct tls_credentials *credentials, const char *bytes,
                                         size_t length, bool keep_known, struct buffer *merged,
                                         struct error *message)
{
    struct push push = {.credentials = credentials};
    enum tls_offer verdict = TLS_OFFER_REFUSED;
    if (!credentials->trust.crl_file)
        error_set(message, "revocation is turned off on this node (crl = none, or Puppet's "
                           "certificate_revocation = false)");
    else if (!crl_set_add(&push.lists, "pushed", bytes, length, message))
        error_set(message, "cannot read the CRL: %s", message->text);
    else
        verdict = compare_all(&push, message);
    bool save = verdict == TLS_OFFER_NEWER ||
                (verdict == TLS_OFFER_KNOWN && (keep_known || push.needs_saving));
    for (size_t i = 0; save && i < push.keep_count; i++)
        pem_write(merged, PEM_CRL, DER_OF(push.keep[i]->parsed.raw));
    free(push.keep);
    crl_set_free(&push.lists);
    return verdict;
}
