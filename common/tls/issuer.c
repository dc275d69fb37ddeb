/*
 * An issuer_id is the base64 of a struct path, and is kept in nodes' records. A peer may bring
 * intermediates that the bundle lacks. Their keys are gone by the time of a later check, so their
 * CRLs are found by name. That is safe, as every list here is the admin's or was verified when it
 * was pushed.
 */
#include "common/tls/issuer.h"

#include <mbedtls/base64.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/tls/certificate.h"
#include "common/tls/credentials_private.h"

/* A peer may send five certificates. */
#define INTERMEDIATES_MAX 4
#define TAG_SIZE 5

/* Each member is the start of a SHA-256. A collision can only make a certificate look revoked. */
struct path {
    unsigned char anchor[8]; /* of the name and key of the bundle's CA, which a renewal keeps */
    struct intermediate {
        unsigned char serial[TAG_SIZE];
        unsigned char name[TAG_SIZE];
    } below[INTERMEDIATES_MAX]; /* from the anchor down */
};
_Static_assert(sizeof(struct path) / 3 * 4 + 1 == TLS_ISSUER_ID_SIZE, "it must fit as base64");

struct digest {
    unsigned char bytes[MBED_SHA256_SIZE];
};

static struct digest digest_of(const void *bytes, size_t length)
{
    struct digest digest;
    mbed_sha256(bytes, length, digest.bytes);
    return digest;
}

static struct digest name_digest(const mbedtls_x509_name *name)
{
    struct name_text label = certificate_label(name);
    return digest_of(label.text, strlen(label.text));
}

static struct digest anchor_digest(const mbedtls_x509_crt *ca)
{
    struct digest parts[] = {name_digest(&ca->subject), digest_of(ca->pk_raw.p, ca->pk_raw.len)};
    return digest_of(parts, sizeof parts);
}

void issuer_identify(mbedtls_x509_crt *const *chain, size_t length, char id[TLS_ISSUER_ID_SIZE])
{
    struct path path;
    size_t count = 0;
    memcpy(path.anchor, anchor_digest(chain[length - 1]).bytes, sizeof path.anchor);
    for (; count + 2 < length && count < INTERMEDIATES_MAX; count++) {
        const mbedtls_x509_crt *ca = chain[length - 2 - count];
        memcpy(path.below[count].serial, digest_of(ca->serial.p, ca->serial.len).bytes, TAG_SIZE);
        memcpy(path.below[count].name, name_digest(&ca->subject).bytes, TAG_SIZE);
    }
    mbedtls_base64_encode((unsigned char *)id, TLS_ISSUER_ID_SIZE, &(size_t){0},
                          (const unsigned char *)&path,
                          sizeof path.anchor + count * sizeof *path.below);
}

/* A serial to look for: an intermediate's by its tag, or else the leaf's. */
struct wanted {
    const unsigned char *tag;
    unsigned char bytes[TLS_SERIAL_SIZE / 2];
    size_t length;
};

/* Undoes certificate_serial(). */
static struct wanted wanted_leaf(const char *serial)
{
    struct wanted wanted = {0};
    for (; serial[0] && serial[1] && wanted.length < sizeof wanted.bytes; serial += 2)
        wanted.bytes[wanted.length++] =
            (unsigned char)strtoul((char[]){serial[0], serial[1], '\0'}, NULL, 16);
    return wanted;
}

static bool is_wanted(const struct wanted *wanted, struct der serial)
{
    if (wanted->tag)
        return memcmp(digest_of(serial.bytes, serial.length).bytes, wanted->tag, TAG_SIZE) == 0;
    size_t padding = serial.length > 1 && !serial.bytes[0];
    return serial.length - padding == wanted->length &&
           memcmp(serial.bytes + padding, wanted->bytes, wanted->length) == 0;
}

static bool lists(const struct crl *crl, const struct wanted *wanted)
{
    for (const mbedtls_x509_crl_entry *entry = &crl->parsed.entry; entry; entry = entry->next)
        if (entry->serial.len && is_wanted(wanted, DER_OF(entry->serial)))
            return true;
    return false;
}

static void keep_earlier(int64_t *until, int64_t other)
{
    *until = other < *until ? other : *until;
}

static enum fault check_under_ca(struct trust *trust, mbedtls_x509_crt *ca,
                                 const struct wanted *wanted, int64_t *until)
{
    struct error ignored;
    const struct crl *crl = trust_current_crl(trust, ca, clock_wall_ms(), &ignored);
    if (!crl)
        return FAULT_CRL;
    keep_earlier(until, crl_usable_until(crl));
    return lists(crl, wanted) ? FAULT_REVOKED : FAULT_NONE;
}

static enum fault check_under_name(const struct trust *trust, const unsigned char *name,
                                   const struct wanted *wanted, int64_t *until)
{
    struct error ignored;
    int64_t latest = 0;
    for (size_t i = 0; i < trust->crls.count; i++) {
        const struct crl *crl = trust->crls.items[i];
        if (memcmp(name_digest(&crl->parsed.issuer).bytes, name, TAG_SIZE) != 0 ||
            !crl_is_current(crl, clock_wall_ms(), &ignored))
            continue;
        if (lists(crl, wanted))
            return FAULT_REVOKED;
        latest = crl_usable_until(crl) > latest ? crl_usable_until(crl) : latest;
    }
    keep_earlier(until, latest);
    return latest ? FAULT_NONE : FAULT_CRL;
}

/* A CA of the bundle has one list in force. Any other list may be an intermediate's. */
static bool is_in_force(struct trust *trust, const struct crl *crl)
{
    bool is_named = false;
    for (mbedtls_x509_crt *ca = &trust->bundle; ca; ca = ca->next) {
        if (!certificate_same_name(&crl->parsed.issuer, &ca->subject))
            continue;
        if (crl_set_choose(&trust->crls, ca, NULL) == crl)
            return true;
        is_named = true;
    }
    return !is_named;
}

static enum fault check_under_any(struct tls_credentials *credentials, const struct wanted *leaf,
                                  int64_t *until)
{
    struct trust *trust = &credentials->trust;
    struct error ignored;
    if (!tls_credentials_check_crl(credentials, &ignored))
        return FAULT_CRL;
    for (size_t i = 0; i < trust->crls.count; i++)
        if (is_in_force(trust, trust->crls.items[i]) && lists(trust->crls.items[i], leaf))
            return FAULT_REVOKED;
    for (mbedtls_x509_crt *ca = &trust->bundle; ca; ca = ca->next) {
        const struct crl *crl = trust_current_crl(trust, ca, clock_wall_ms(), &ignored);
        if (crl)
            keep_earlier(until, crl_usable_until(crl));
    }
    return FAULT_NONE;
}

enum fault issuer_recheck(struct tls_credentials *credentials, const char *serial, const char *id,
                          int64_t *until)
{
    struct trust *trust = &credentials->trust;
    struct wanted leaf = wanted_leaf(serial);
    *until = INT64_MAX;
    if (trust->trouble)
        return FAULT_CRL;
    if (!*id)
        return trust->crl_file ? check_under_any(credentials, &leaf, until) : FAULT_NONE;

    struct path path;
    size_t size;
    if (mbedtls_base64_decode((unsigned char *)&path, sizeof path, &size, (const unsigned char *)id,
                              strlen(id)) != 0 ||
        size < sizeof path.anchor)
        return FAULT_UNKNOWN_CA;
    /* A renewed CA may be in the bundle twice, and one good copy is enough. */
    enum fault fault = FAULT_UNKNOWN_CA;
    mbedtls_x509_crt *anchor = &trust->bundle;
    for (; anchor; anchor = anchor->next)
        if (mbed_is_ca(anchor) &&
            memcmp(anchor_digest(anchor).bytes, path.anchor, sizeof path.anchor) == 0 &&
            (fault = trust_check_ca(trust, anchor, until)) == FAULT_NONE)
            break;

    size_t count = (size - sizeof path.anchor) / sizeof *path.below;
    size_t first = trust->leaf_only ? count : 0;
    for (size_t i = first; fault == FAULT_NONE && trust->crl_file && i <= count; i++) {
        struct wanted wanted = i < count ? (struct wanted){.tag = path.below[i].serial} : leaf;
        fault = i ? check_under_name(trust, path.below[i - 1].name, &wanted, until)
                  : check_under_ca(trust, anchor, &wanted, until);
    }
    return fault;
}
