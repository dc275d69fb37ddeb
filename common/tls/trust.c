/*
 * See trust.h. The library builds the chain and checks its signatures. All else that can refuse a
 * stranger's certificate is decided here, so that it is the same on every version and has a cause.
 */
#include "common/tls/trust.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/address.h"
#include "common/base/clock.h"
#include "common/tls/certificate.h"
#include "common/tls/constraints.h"
#include "common/tls/issuer.h"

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
    trust->leaf_only = files->leaf_only;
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
    const char *why_none;
    const struct crl *crl = crl_set_choose(&trust->crls, issuer, &why_none);
    if (crl && crl_is_current(crl, now, error))
        return crl;
    if (crl)
        error_set(error, "%s: %s", crl->file, error->text);
    else
        error_set(error, "%s: the CRL of \"%s\" is missing: %s", trust->crl_file,
                  certificate_label(&issuer->subject).text, why_none);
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
static bool reject(struct verification *verification, enum fault fault,
                   const mbedtls_x509_crt *culprit)
{
    struct name_text leaf = certificate_label(&verification->chain[0]->subject);
    struct error *cause = &verification->cause;
    verification->fault = fault;
    if (culprit == verification->chain[0])
        return error_set(cause, "certificate \"%s\" %s", leaf.text, cause->text);
    return error_set(cause, "certificate \"%s\" depends on the CA \"%s\", which %s", leaf.text,
                     certificate_label(&culprit->subject).text, cause->text);
}

static void trust_until(struct verification *verification, int64_t until)
{
    if (until < verification->until)
        verification->until = until;
}

static bool check_strength(struct verification *verification)
{
    for (size_t i = 0; i < verification->length; i++) {
        const mbedtls_x509_crt *certificate = verification->chain[i];
        if (!mbed_key_is_strong(&certificate->pk))
            error_set(&verification->cause,
                      "has a weak key (%s, %zu bits); it needs RSA of %d bits or more, P-256, "
                      "P-384 or P-521",
                      mbed_key_is_rsa(&certificate->pk) ? "RSA" : "EC",
                      mbedtls_pk_get_bitlen(&certificate->pk), MBED_RSA_BITS_MIN);
        else if (verification->flags[i] & MBEDTLS_X509_BADCERT_BAD_MD)
            error_set(&verification->cause,
                      "is signed with a weak hash; it needs SHA-256 or better");
        else
            continue;
        return reject(verification, FAULT_UNFIT, certificate);
    }
    return true;
}

static bool check_anchor(struct verification *verification)
{
    const mbedtls_x509_crt *top = verification->chain[verification->length - 1];
    bool signed_throughout = true;
    for (size_t i = 0; i < verification->length; i++)
        signed_throughout &= !(verification->flags[i] & MBEDTLS_X509_BADCERT_NOT_TRUSTED);
    /* The library would take a self-signed certificate from the bundle, which nobody can revoke. */
    if (signed_throughout && verification->length > 1 && find_authority(verification->trust, top))
        return true;
    if (verification->length == 1 && certificate_same_name(&top->subject, &top->issuer))
        error_set(&verification->cause, "is self-signed, so it is from an unknown CA");
    else
        error_set(
            &verification->cause, "is from an unknown CA: its issuer \"%s\" does not lead to %s",
            certificate_label(&verification->chain[0]->issuer).text, verification->trust->ca_file);
    return reject(verification, FAULT_UNKNOWN_CA, verification->chain[0]);
}

static bool check_dates(struct verification *verification, const mbedtls_x509_crt *certificate,
                        int64_t now)
{
    int64_t from = certificate_time(&certificate->valid_from);
    int64_t to = certificate_time(&certificate->valid_to);
    trust_until(verification, to);
    if (now > to)
        error_set(&verification->cause, "expired on %s", clock_date(to).text);
    else if (now < from)
        error_set(&verification->cause, "is not valid until %s; check the clock, which says %s",
                  clock_date(from).text, clock_date(now).text);
    else
        return true;
    return reject(verification, FAULT_DATES, certificate);
}

static bool check_revocation(struct verification *verification, const mbedtls_x509_crt *certificate,
                             mbedtls_x509_crt *issuer, int64_t now)
{
    struct error *cause = &verification->cause;
    struct trust *trust = verification->trust;
    if (!trust->crl_file || (trust->leaf_only && certificate != verification->chain[0]))
        return true;
    const struct crl *crl = trust_current_crl(trust, issuer, now, cause);
    if (!crl) {
        const struct crl *unusable = crl_set_choose(&trust->crls, issuer, NULL);
        bool early = unusable && unusable->issued_at > now;
        error_set(cause, "cannot be checked for revocation: %s", cause->text);
        return reject(verification, early ? FAULT_CRL_EARLY : FAULT_CRL, verification->chain[0]);
    }
    trust_until(verification, crl_usable_until(crl));
    const mbedtls_x509_crl_entry *entry = crl_find(crl, certificate);
    if (!entry)
        return true;
    char serial[TLS_SERIAL_SIZE];
    certificate_serial(DER_OF(certificate->serial), serial);
    error_set(cause, "was revoked on %s (serial %s)",
              clock_date(certificate_time(&entry->revocation_date)).text, serial);
    return reject(verification, FAULT_REVOKED, certificate);
}

/* The CN is a caller's name, and a node's if it has no other. It may spell an address. */
static bool leaf_is_within(const struct verification *verification, struct der constraints)
{
    struct der names, name;
    if (!certificate_find_alt_names(DER_OF(verification->chain[0]->v3_ext), &names))
        return false;
    bool named = false;
    for (int kind; der_next(&names, &kind, &name);) {
        if (kind != DER_SAN_DNS && kind != DER_SAN_IP)
            continue;
        if (!constraints_allow(constraints, kind, name))
            return false;
        named = true;
    }
    if (named && verification->holder == TLS_SERVER)
        return true;
    const char *common = verification->identity.name;
    struct in6_addr address;
    return constraints_allow(constraints, DER_SAN_DNS, der_of_text(common)) &&
           (!address_parse(common, &address) ||
            constraints_allow(constraints, DER_SAN_IP,
                              (struct der){address.s6_addr, sizeof address}));
}

static bool check_constraints(struct verification *verification, const mbedtls_x509_crt *ca)
{
    struct der constraints;
    if (!constraints_read(DER_OF(ca->v3_ext), &constraints, &verification->cause))
        return reject(verification, FAULT_UNFIT, ca);
    if (!constraints.length || leaf_is_within(verification, constraints))
        return true;
    error_set(&verification->cause,
              "may not vouch for that name or for one of its SANs (name constraints)");
    return reject(verification, FAULT_NAME, ca);
}

/* The library stops at the first CA of the bundle. That one may be a revoked intermediate. */
static bool check_up_to_root(struct verification *verification)
{
    mbedtls_x509_crt *line[MBEDTLS_X509_MAX_VERIFY_CHAIN_SIZE + BUNDLE_DEPTH_MAX];
    size_t count = 0;
    for (; count < verification->length; count++)
        line[count] = verification->chain[count];
    struct authority *authority =
        find_authority(verification->trust, verification->chain[count - 1]);
    while (count < COUNT_OF(line) && (authority = find_parent(verification->trust, authority)))
        line[count++] = authority->certificate;
    int64_t now = clock_wall_ms();
    for (size_t i = count; i-- > 0;)
        if (!check_dates(verification, line[i], now) ||
            (i > 0 && !check_constraints(verification, line[i])) ||
            (i + 1 < count && !check_revocation(verification, line[i], line[i + 1], now)))
            return false;
    return true;
}

static bool check_ca(struct verification *verification, struct authority *authority, int depth)
{
    struct trust *trust = verification->trust;
    struct authority *parent = depth < BUNDLE_DEPTH_MAX ? find_parent(trust, authority) : NULL;
    int64_t now = clock_wall_ms();
    return (!parent || check_ca(verification, parent, depth + 1)) &&
           check_dates(verification, authority->certificate, now) &&
           (!parent || trust->leaf_only ||
            check_revocation(verification, authority->certificate, parent->certificate, now));
}

enum fault trust_check_ca(struct trust *trust, mbedtls_x509_crt *ca, int64_t *until)
{
    struct verification verification = {.trust = trust, .until = INT64_MAX, .chain = {ca}};
    struct authority *authority = find_authority(trust, ca);
    if (!authority)
        return FAULT_UNKNOWN_CA;
    bool ok = check_ca(&verification, authority, 0);
    *until = verification.until;
    return ok ? FAULT_NONE : verification.fault;
}

static bool check_usage(struct verification *verification)
{
    const mbedtls_x509_crt *leaf = verification->chain[0];
    bool server = verification->holder == TLS_SERVER;
    struct der purpose = server ? OID_SERVER_AUTH : OID_CLIENT_AUTH;
    if (mbedtls_x509_crt_check_extended_key_usage(leaf, (const char *)purpose.bytes,
                                                  purpose.length))
        error_set(&verification->cause, "has the wrong usage: it is not for a %s",
                  server ? "server (serverAuth)" : "client (clientAuth)");
    else if (mbedtls_x509_crt_check_key_usage(leaf, MBEDTLS_X509_KU_DIGITAL_SIGNATURE))
        error_set(&verification->cause, "has the wrong usage: its key may not sign");
    else
        return true;
    return reject(verification, FAULT_UNFIT, leaf);
}

static bool check_name(struct verification *verification)
{
    const mbedtls_x509_crt *leaf = verification->chain[0];
    struct error *cause = &verification->cause;
    bool ok = certificate_identify(leaf, &verification->identity, cause);
    if (ok && verification->holder == TLS_CLIENT && !verification->identity.name[0])
        ok = error_set(cause, "has no common name (CN)");
    if (ok && verification->host)
        ok = certificate_is_for(leaf, verification->host, cause);
    return ok || reject(verification, FAULT_NAME, leaf);
}

static bool check_crl_readable(struct verification *verification)
{
    if (!verification->trust->trouble)
        return true;
    error_set(&verification->cause, "cannot be checked for revocation: %s",
              verification->trust->trouble);
    return reject(verification, FAULT_CRL, verification->chain[0]);
}

static bool check_library_flags(struct verification *verification)
{
    for (size_t i = 0; i < verification->length; i++) {
        if (!verification->flags[i])
            continue;
        error_set(&verification->cause, "fails the checks of %s (flags %#x)", mbed_version(),
                  verification->flags[i]);
        return reject(verification, FAULT_UNFIT, verification->chain[i]);
    }
    return true;
}

/* The library calls this for each certificate, from the top of the chain down to depth 0. */
int trust_verify(void *context, mbedtls_x509_crt *certificate, int depth, uint32_t *flags)
{
    struct verification *verification = context;
    size_t at = (size_t)depth;
    if (at >= COUNT_OF(verification->chain))
        return MBEDTLS_ERR_X509_FATAL_ERROR;
    *flags &= ~(uint32_t)MBEDTLS_X509_BADCERT_CN_MISMATCH; /* check_name() decides that */
    verification->chain[at] = certificate;
    verification->flags[at] = *flags;
    if (at >= verification->length)
        verification->length = at + 1;
    if (depth > 0)
        return 0;
    verification->until = INT64_MAX;
    certificate_identify(certificate, &verification->identity,
                         &verification->cause); /* for the log */
    if (check_anchor(verification) && check_strength(verification) &&
        check_crl_readable(verification) && check_up_to_root(verification) &&
        check_usage(verification) && check_name(verification) && check_library_flags(verification))
        verification->fault = FAULT_NONE;
    else
        *flags |= MBEDTLS_X509_BADCERT_OTHER;
    if (verification->fault == FAULT_NONE && verification->holder == TLS_CLIENT)
        issuer_identify(verification->chain, verification->length,
                        verification->identity.issuer_id);
    verification->length = 0; /* the chain is the library's, and about to go */
    return 0;
}

void trust_verify_chain(struct verification *verification, mbedtls_x509_crt *chain)
{
    uint32_t flags;
    int code = mbedtls_x509_crt_verify_with_profile(chain, &verification->trust->bundle, NULL,
                                                    mbed_profile(), NULL, &flags, trust_verify,
                                                    verification);
    if (code && verification->fault <= FAULT_NONE) {
        verification->fault = FAULT_UNFIT;
        error_set(&verification->cause, "the certificate's chain cannot be verified (%s)",
                  mbed_explain(code).text);
    }
}
