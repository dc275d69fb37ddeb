/*
 * See crl.h. The library's own check passes a certificate whose issuer has no list, fails one
 * whose issuer shares its name with another CA, and verifies the signature on every handshake.
 */
#include "common/tls/crl.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/tls/certificate.h"
#include "common/tls/pem.h"

/* What Puppet allows: a list is often used within moments of being made on another machine. */
#define SKEW_MS (5 * MINUTE_MS)
#define LISTS_PER_FILE_MAX 256
#define CHOICES_MAX 256

struct crl_choice {
    unsigned char issuer[MBED_SHA256_SIZE];
    const struct crl *crl;
    const char *why_none;
};

static void drop_from(struct crl_set *set, size_t first)
{
    while (set->count > first) {
        struct crl *crl = set->items[--set->count];
        mbedtls_x509_crl_free(&crl->parsed);
        free(crl);
    }
}

static bool has_critical_scope(struct der der)
{
    static const char scope[] = "\x06\x03\x55\x1d\x1c\x01\x01\xff";
    return memmem(der.bytes, der.length, scope, sizeof scope - 1);
}

static bool parse(struct crl *crl, struct der der, struct error *error)
{
    mbedtls_x509_crl *parsed = &crl->parsed;
    mbedtls_x509_crl_init(parsed);
    int code = mbedtls_x509_crl_parse_der(parsed, der.bytes, der.length);
    if (code && has_critical_scope(der))
        return error_set(error, "it has a critical issuingDistributionPoint extension, which "
                                "mbedTLS cannot read; have the CA make a complete CRL without one");
    if (code)
        return error_set(
            error, "it is damaged, or has an unknown kind of signature or critical extension (%s)",
            mbed_explain(code).text);
    struct der value;
    if (der_find_extension(DER_OF(parsed->crl_ext), OID_CRL_NUMBER, &value) == 1)
        der_take(&value, DER_INTEGER, &crl->number);
    for (const mbedtls_x509_crl_entry *entry = &parsed->entry; entry; entry = entry->next)
        crl->entry_count += entry->serial.len > 0;
    crl->issued_at = certificate_time(&parsed->this_update);
    crl->expires_at = parsed->next_update.year ? certificate_time(&parsed->next_update) : INT64_MAX;
    return true;
}

bool crl_set_add(struct crl_set *set, const char *file, const char *bytes, size_t length,
                 struct error *error)
{
    struct pem_list list = {0};
    size_t before = set->count;
    bool ok = pem_read(bytes, length, PEM_CRL, &list, error) &&
              (list.count <= LISTS_PER_FILE_MAX ||
               error_set(error, "it holds more than %d lists", LISTS_PER_FILE_MAX));
    if (ok)
        set->items = xrealloc(set->items, (before + list.count) * sizeof(struct crl *));
    for (size_t i = 0; ok && i < list.count; i++) {
        struct crl *crl = set->items[set->count++] = xcalloc(1, sizeof *crl);
        crl->file = file;
        ok = parse(crl, der_of(&list.items[i]), error);
    }
    pem_list_free(&list);
    if (!ok)
        drop_from(set, before);
    set->choice_count = 0;
    return ok;
}

int crl_compare(const struct crl *a, const struct crl *b)
{
    if (a->number.length && b->number.length && !der_equal(a->number, b->number)) {
        if (a->number.length != b->number.length)
            return a->number.length > b->number.length ? 1 : -1;
        return memcmp(a->number.bytes, b->number.bytes, a->number.length);
    }
    if (a->issued_at != b->issued_at)
        return a->issued_at > b->issued_at ? 1 : -1;
    return (a->entry_count > b->entry_count) - (a->entry_count < b->entry_count);
}

const char *crl_signature_fault(const struct crl *crl, mbedtls_x509_crt *issuer)
{
    if (mbedtls_x509_crt_check_key_usage(issuer, MBEDTLS_X509_KU_CRL_SIGN))
        return "that CA's key usage does not let it sign one";
    if (!mbed_crl_hash_is_strong(&crl->parsed))
        return "the one in its name is signed with a weak hash";
    if (!mbed_crl_signed_by(&crl->parsed, &issuer->pk))
        return "the one in its name is not signed by its key";
    return NULL;
}

static void choose(const struct crl_set *set, mbedtls_x509_crt *issuer, struct crl_choice *choice)
{
    choice->why_none = "there is none";
    for (size_t i = 0; i < set->count; i++) {
        const struct crl *crl = set->items[i];
        if (!certificate_same_name(&crl->parsed.issuer, &issuer->subject) ||
            (choice->crl && crl_compare(crl, choice->crl) <= 0))
            continue;
        choice->why_none = crl_signature_fault(crl, issuer);
        if (!choice->why_none)
            choice->crl = crl;
    }
}

const struct crl *crl_set_choose(struct crl_set *set, mbedtls_x509_crt *issuer,
                                 const char **why_none)
{
    struct crl_choice choice = {0};
    mbed_sha256(issuer->tbs.p, issuer->tbs.len, choice.issuer);
    size_t at = 0;
    while (at < set->choice_count &&
           memcmp(set->choices[at].issuer, choice.issuer, sizeof choice.issuer) != 0)
        at++;
    if (at < set->choice_count)
        choice = set->choices[at];
    else
        choose(set, issuer, &choice);
    if (at == set->choice_count && at < CHOICES_MAX) {
        set->choices = xrealloc(set->choices, ++set->choice_count * sizeof choice);
        set->choices[at] = choice;
    }
    if (why_none)
        *why_none = choice.why_none;
    return choice.crl;
}

void crl_set_free(struct crl_set *set)
{
    drop_from(set, 0);
    free(set->items);
    free(set->choices);
    *set = (struct crl_set){0};
}

int64_t crl_usable_until(const struct crl *crl)
{
    return crl->expires_at == INT64_MAX ? INT64_MAX : crl->expires_at + SKEW_MS;
}

bool crl_is_current(const struct crl *crl, int64_t now, struct error *error)
{
    if (now > crl_usable_until(crl))
        return error_set(error, "the CRL of \"%s\" expired on %s",
                         certificate_label(&crl->parsed.issuer).text,
                         clock_date(crl->expires_at).text);
    if (now < crl->issued_at - SKEW_MS)
        return error_set(error, "the CRL of \"%s\" is not valid until %s; check the clock",
                         certificate_label(&crl->parsed.issuer).text,
                         clock_date(crl->issued_at).text);
    return true;
}

const mbedtls_x509_crl_entry *crl_find(const struct crl *crl, const mbedtls_x509_crt *certificate)
{
    for (const mbedtls_x509_crl_entry *entry = &crl->parsed.entry; entry; entry = entry->next)
        if (entry->serial.len && der_equal(DER_OF(entry->serial), DER_OF(certificate->serial)))
            return entry;
    return NULL;
}
