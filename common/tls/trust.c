/*
 * See trust.h. The library builds the chain and checks its signatures. All else that can refuse a
 * stranger's certificate is decided here, so that it is the same on every version and has a cause.
 */
#include "common/tls/trust.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/tls/certificate.h"

/* Bounds the walk up a bundle whose CAs have signed each other. */
#define BUNDLE_DEPTH_MAX 8

struct authority {
    mbedtls_x509_crt *certificate;
    bool linked;
    struct authority *parent; /* once linked; NULL if the bundle does not have it */
};

bool trust_load(struct trust *trust, const struct tls_files *files, struct error *error)
{
    mbedtls_x509_crt_init(&trust->bundle);
    trust->ca_file = xstrdup(files->ca.name);
    if (!certificate_parse(&trust->bundle, &files->ca, error))
        return false;
    for (mbedtls_x509_crt *each = &trust->bundle; each; each = each->next)
        if (mbed_is_ca(each))
            ARRAY_PUSH(trust->authorities, trust->authority_count)->certificate = each;
    if (!trust->authority_count)
        return error_set(error, "%s: \"%s\" is not a CA certificate", trust->ca_file,
                         certificate_label(&trust->bundle.subject).text);
    if (!files->crl.name)
        return true;
    struct error cause;
    const struct buffer *own = &files->crl.bytes, *pushed = &files->pushed_crl.bytes;
    trust->crl_file = xstrdup(files->crl.name);
    if (!crl_set_add(&trust->crls, trust->crl_file, own->data, own->length, &cause))
        trust->trouble = xasprintf("%s: cannot read the CRL: %s", trust->crl_file, cause.text);
    trust->pushed_file = xstrdup(files->pushed_crl.name ? files->pushed_crl.name : "pushed");
    /* Passing over a damaged one would let back in those whom it revoked. */
    if (files->pushed_crl.name && !trust->trouble &&
        !crl_set_add(&trust->crls, trust->pushed_file, pushed->data, pushed->length, &cause))
        trust->trouble = xasprintf("%s: cannot read the CRL: %s; delete it, reload, and push again",
                                   trust->pushed_file, cause.text);
    return true;
}

void trust_free(struct trust *trust)
{
    mbedtls_x509_crt_free(&trust->bundle);
    crl_set_free(&trust->crls);
    free(trust->authorities);
    free(trust->ca_file);
    free(trust->crl_file);
    free(trust->pushed_file);
    free(trust->trouble);
}

const struct crl *trust_current_crl(struct trust *trust, mbedtls_x509_crt *issuer, int64_t now,
                                    struct error *error)
{
    const char *lack;
    const struct crl *crl = crl_set_choose(&trust->crls, issuer, &lack);
    if (crl && crl_is_current(crl, now, error))
        return crl;
    if (crl)
        error_set(error, "%s: %s", crl->file, error->text);
    else
        error_set(error, "%s: the CRL of \"%s\" is missing: %s", trust->crl_file,
                  certificate_label(&issuer->subject).text, lack);
    return NULL;
}

static struct authority *find_authority(struct trust *trust, const mbedtls_x509_crt *certificate)
{
    for (size_t i = 0; i < trust->authority_count; i++)
        if (trust->authorities[i].certificate == certificate)
            return &trust->authorities[i];
    return NULL;
}

/* A CA that was renewed with its key may be in the bundle twice: the later one counts. */
static struct authority *find_parent(struct trust *trust, struct authority *child)
{
    const mbedtls_x509_crt *certificate = child->certificate;
    for (size_t i = 0; !child->linked && i < trust->authority_count; i++) {
        mbedtls_x509_crt *candidate = trust->authorities[i].certificate;
        if (der_equal(DER_OF(candidate->pk_raw), DER_OF(certificate->pk_raw)) ||
            !certificate_same_name(&candidate->subject, &certificate->issuer) ||
            (child->parent && certificate_time(&candidate->valid_to) <=
                                  certificate_time(&child->parent->certificate->valid_to)))
            continue;
        if (mbed_certificate_signed_by(certificate, &candidate->pk))
            child->parent = &trust->authorities[i];
    }
    child->linked = true;
    return child->parent;
}

/* Puts the certificate's name before the phrase that `cause` holds. Returns false. */
static bool blame(struct judgement *judgement, enum fault fault, const mbedtls_x509_crt *culprit)
{
    struct name_text leaf = certificate_label(&judgement->chain[0]->subject);
    struct error *cause = &judgement->cause;
    judgement->fault = fault;
    if (culprit == judgement->chain[0])
        return error_set(cause, "certificate \"%s\" %s", leaf.text, cause->text);
    return error_set(cause, "certificate \"%s\" depends on the CA \"%s\", which %s", leaf.text,
                     certificate_label(&culprit->subject).text, cause->text);
}

static void limit(struct judgement *judgement, int64_t until)
{
    if (until < judgement->until)
        judgement->until = until;
}

static bool check_strength(struct judgement *judgement)
{
    for (size_t i = 0; i < judgement->length; i++) {
        const mbedtls_x509_crt *certificate = judgement->chain[i];
        if (!mbed_key_is_strong(&certificate->pk))
            error_set(&judgement->cause,
                      "has a weak key (%s, %zu bits); it needs RSA of %d bits or more, P-256, "
                      "P-384 or P-521",
                      mbed_key_is_rsa(&certificate->pk) ? "RSA" : "EC",
                      mbedtls_pk_get_bitlen(&certificate->pk), MBED_RSA_BITS_MIN);
        else if (judgement->flags[i] & MBEDTLS_X509_BADCERT_BAD_MD)
            error_set(&judgement->cause, "is signed with a weak hash; it needs SHA-256 or better");
        else
            continue;
        return blame(judgement, FAULT_UNFIT, certificate);
    }
    return true;
}

static bool check_origin(struct judgement *judgement)
{
    const mbedtls_x509_crt *top = judgement->chain[judgement->length - 1];
    bool signed_throughout = true;
    for (size_t i = 0; i < judgement->length; i++)
        signed_throughout &= !(judgement->flags[i] & MBEDTLS_X509_BADCERT_NOT_TRUSTED);
    /* The library would take a self-signed certificate from the bundle, which nobody can revoke. */
    if (signed_throughout && judgement->length > 1 && find_authority(judgement->trust, top))
        return true;
    if (judgement->length == 1 && certificate_same_name(&top->subject, &top->issuer))
        error_set(&judgement->cause, "is self-signed, so it is from an unknown CA");
    else
        error_set(&judgement->cause, "is from an unknown CA: its issuer \"%s\" does not lead to %s",
                  certificate_label(&judgement->chain[0]->issuer).text, judgement->trust->ca_file);
    return blame(judgement, FAULT_UNKNOWN_CA, judgement->chain[0]);
}

static bool check_dates(struct judgement *judgement, const mbedtls_x509_crt *certificate,
                        int64_t now)
{
    int64_t from = certificate_time(&certificate->valid_from);
    int64_t to = certificate_time(&certificate->valid_to);
    limit(judgement, to);
    if (now > to)
        error_set(&judgement->cause, "expired on %s", clock_date(to).text);
    else if (now < from)
        error_set(&judgement->cause, "is not valid until %s; check the clock, which says %s",
                  clock_date(from).text, clock_date(now).text);
    else
        return true;
    return blame(judgement, FAULT_DATES, certificate);
}

static bool check_revocation(struct judgement *judgement, const mbedtls_x509_crt *certificate,
                             mbedtls_x509_crt *issuer, int64_t now)
{
    struct error *cause = &judgement->cause;
    if (!judgement->trust->crl_file)
        return true;
    const struct crl *crl = trust_current_crl(judgement->trust, issuer, now, cause);
    if (!crl) {
        error_set(cause, "cannot be checked for revocation: %s", cause->text);
        return blame(judgement, FAULT_CRL, judgement->chain[0]);
    }
    limit(judgement, crl_usable_until(crl));
    const mbedtls_x509_crl_entry *entry = crl_find(crl, certificate);
    if (!entry)
        return true;
    char serial[TLS_SERIAL_SIZE];
    certificate_serial(DER_OF(certificate->serial), serial);
    error_set(cause, "was revoked on %s (serial %s)",
              clock_date(certificate_time(&entry->revocation_date)).text, serial);
    return blame(judgement, FAULT_REVOKED, certificate);
}

/* The library stops at the first CA of the bundle. That one may be a revoked intermediate. */
static bool check_lineage(struct judgement *judgement)
{
    mbedtls_x509_crt *line[MBEDTLS_X509_MAX_VERIFY_CHAIN_SIZE + BUNDLE_DEPTH_MAX];
    size_t count = 0;
    for (; count < judgement->length; count++)
        line[count] = judgement->chain[count];
    struct authority *authority = find_authority(judgement->trust, judgement->chain[count - 1]);
    while (count < COUNT_OF(line) && (authority = find_parent(judgement->trust, authority)))
        line[count++] = authority->certificate;
    int64_t now = clock_wall_ms();
    for (size_t i = count; i-- > 0;)
        if (!check_dates(judgement, line[i], now) ||
            (i + 1 < count && !check_revocation(judgement, line[i], line[i + 1], now)))
            return false;
    return true;
}

static bool check_usage(struct judgement *judgement)
{
    const mbedtls_x509_crt *leaf = judgement->chain[0];
    bool server = judgement->holder == TLS_SERVER;
    struct der purpose = server ? OID_SERVER_AUTH : OID_CLIENT_AUTH;
    if (mbedtls_x509_crt_check_extended_key_usage(leaf, (const char *)purpose.bytes,
                                                  purpose.length))
        error_set(&judgement->cause, "has the wrong usage: it is not for a %s",
                  server ? "server (serverAuth)" : "client (clientAuth)");
    else if (mbedtls_x509_crt_check_key_usage(leaf, MBEDTLS_X509_KU_DIGITAL_SIGNATURE))
        error_set(&judgement->cause, "has the wrong usage: its key may not sign");
    else
        return true;
    return blame(judgement, FAULT_UNFIT, leaf);
}

static bool check_name(struct judgement *judgement)
{
    const mbedtls_x509_crt *leaf = judgement->chain[0];
    struct error *cause = &judgement->cause;
    bool ok = certificate_identify(leaf, &judgement->identity, cause);
    if (ok && judgement->holder == TLS_CLIENT && !judgement->identity.name[0])
        ok = error_set(cause, "has no common name (CN)");
    if (ok && judgement->host)
        ok = certificate_is_for(leaf, judgement->host, cause);
    return ok || blame(judgement, FAULT_NAME, leaf);
}

static bool check_trouble(struct judgement *judgement)
{
    if (!judgement->trust->trouble)
        return true;
    error_set(&judgement->cause, "cannot be checked for revocation: %s", judgement->trust->trouble);
    return blame(judgement, FAULT_CRL, judgement->chain[0]);
}

static bool check_the_rest(struct judgement *judgement)
{
    for (size_t i = 0; i < judgement->length; i++) {
        if (!judgement->flags[i])
            continue;
        error_set(&judgement->cause, "fails the checks of %s (flags %#x)", mbed_version(),
                  judgement->flags[i]);
        return blame(judgement, FAULT_UNFIT, judgement->chain[i]);
    }
    return true;
}

/* The library calls this for each certificate, from the top of the chain down to depth 0. */
int trust_verify(void *context, mbedtls_x509_crt *certificate, int depth, uint32_t *flags)
{
    struct judgement *judgement = context;
    size_t at = (size_t)depth;
    if (at >= COUNT_OF(judgement->chain))
        return MBEDTLS_ERR_X509_FATAL_ERROR;
    *flags &= ~(uint32_t)MBEDTLS_X509_BADCERT_CN_MISMATCH; /* check_name() decides that */
    judgement->chain[at] = certificate;
    judgement->flags[at] = *flags;
    if (at >= judgement->length)
        judgement->length = at + 1;
    if (depth > 0)
        return 0;
    judgement->until = INT64_MAX;
    certificate_identify(certificate, &judgement->identity, &judgement->cause); /* for the log */
    if (check_origin(judgement) && check_strength(judgement) && check_trouble(judgement) &&
        check_lineage(judgement) && check_usage(judgement) && check_name(judgement) &&
        check_the_rest(judgement))
        judgement->fault = FAULT_NONE;
    else
        *flags |= MBEDTLS_X509_BADCERT_OTHER;
    judgement->length = 0; /* the chain is the library's, and about to go */
    return 0;
}
