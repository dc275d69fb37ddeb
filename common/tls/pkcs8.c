#include "common/tls/pkcs8.h"

#define PKCS5 "\x2a\x86\x48\x86\xf7\x0d\x01\x05"
#define DIGESTS "\x2a\x86\x48\x86\xf7\x0d\x02"
#define NIST_AES "\x60\x86\x48\x01\x65\x03\x04\x01"

/* The last number of an OID in that family, or -1. */
static int member_of(struct der family, struct der oid)
{
    return oid.length == family.length + 1 &&
                   der_equal(family, (struct der){oid.bytes, family.length})
               ? oid.bytes[family.length]
               : -1;
}

static bool read_derivation(struct der derivation, struct pkcs8 *pkcs8)
{
    static const mbedtls_md_type_t hmacs[] = {
        [7] = MBEDTLS_MD_SHA1,    [8] = MBEDTLS_MD_SHA224,  [9] = MBEDTLS_MD_SHA256,
        [10] = MBEDTLS_MD_SHA384, [11] = MBEDTLS_MD_SHA512,
    };
    struct der oid, options, number, function;
    if (!der_take(&derivation, DER_OID, &oid) || !der_equal(oid, DER_TEXT(PKCS5 "\x0c")) ||
        !der_take(&derivation, DER_SEQUENCE, &options) ||
        !der_take(&options, DER_OCTETS, &pkcs8->salt) ||
        !der_take(&options, DER_INTEGER, &number) || !der_number(number, &pkcs8->rounds))
        return false;
    der_take(&options, DER_INTEGER, &number); /* the key's length, which the cipher implies */
    pkcs8->hash = MBEDTLS_MD_SHA1;
    if (der_take(&options, DER_SEQUENCE, &function)) {
        int hmac = der_take(&function, DER_OID, &oid) ? member_of(DER_TEXT(DIGESTS), oid) : -1;
        pkcs8->hash = hmac >= 0 && (size_t)hmac < COUNT_OF(hmacs) ? hmacs[hmac] : MBEDTLS_MD_NONE;
    }
    return pkcs8->hash != MBEDTLS_MD_NONE && pkcs8->rounds <= INT32_MAX;
}

static bool read_cipher(struct der cipher, struct pkcs8 *pkcs8)
{
    struct der oid;
    if (!der_take(&cipher, DER_OID, &oid) || !der_take(&cipher, DER_OCTETS, &pkcs8->iv))
        return false;
    int mode = member_of(DER_TEXT(NIST_AES), oid);
    pkcs8->key_bits = mode == 2 ? 128 : mode == 22 ? 192 : mode == 42 ? 256 : 0;
    return pkcs8->key_bits && pkcs8->iv.length == PKCS8_IV_SIZE;
}

static bool read_key(struct der file, struct pkcs8 *pkcs8)
{
    struct der info, scheme, oid, options, part;
    return der_take(&file, DER_SEQUENCE, &info) && der_take(&info, DER_SEQUENCE, &scheme) &&
           der_take(&info, DER_OCTETS, &pkcs8->data) && pkcs8->data.length &&
           der_take(&scheme, DER_OID, &oid) && der_equal(oid, DER_TEXT(PKCS5 "\x0d")) &&
           der_take(&scheme, DER_SEQUENCE, &options) && der_take(&options, DER_SEQUENCE, &part) &&
           read_derivation(part, pkcs8) && der_take(&options, DER_SEQUENCE, &part) &&
           read_cipher(part, pkcs8);
}

bool pkcs8_read(struct pkcs8 *pkcs8, const char *bytes, size_t length)
{
    struct error ignored;
    *pkcs8 = (struct pkcs8){0};
    if (pem_read(bytes, length, "ENCRYPTED PRIVATE KEY", &pkcs8->file, &ignored) &&
        read_key(der_of(pkcs8->file.items), pkcs8))
        return true;
    pem_list_free(&pkcs8->file);
    return false;
}
