#include "common/tls/sealed.h"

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

static bool read_derivation(struct der derivation, struct sealed_key *sealed)
{
    static const mbedtls_md_type_t hmacs[] = {
        [7] = MBEDTLS_MD_SHA1,    [8] = MBEDTLS_MD_SHA224,  [9] = MBEDTLS_MD_SHA256,
        [10] = MBEDTLS_MD_SHA384, [11] = MBEDTLS_MD_SHA512,
    };
    struct der oid, options, number, function;
    if (!der_take(&derivation, DER_OID, &oid) || !der_equal(oid, DER_TEXT(PKCS5 "\x0c")) ||
        !der_take(&derivation, DER_SEQUENCE, &options) ||
        !der_take(&options, DER_OCTETS, &sealed->salt) ||
        !der_take(&options, DER_INTEGER, &number) || !der_number(number, &sealed->rounds))
        return false;
    der_take(&options, DER_INTEGER, &number); /* the key's length, which the cipher implies */
    sealed->hash = MBEDTLS_MD_SHA1;
    if (der_take(&options, DER_SEQUENCE, &function)) {
        int hmac = der_take(&function, DER_OID, &oid) ? member_of(DER_TEXT(DIGESTS), oid) : -1;
        sealed->hash = hmac >= 0 && (size_t)hmac < COUNT_OF(hmacs) ? hmacs[hmac] : MBEDTLS_MD_NONE;
    }
    return sealed->hash != MBEDTLS_MD_NONE && sealed->rounds <= INT32_MAX;
}

static bool read_cipher(struct der cipher, struct sealed_key *sealed)
{
    struct der oid;
    if (!der_take(&cipher, DER_OID, &oid) || !der_take(&cipher, DER_OCTETS, &sealed->iv))
        return false;
    int mode = member_of(DER_TEXT(NIST_AES), oid);
    sealed->key_bits = mode == 2 ? 128 : mode == 22 ? 192 : mode == 42 ? 256 : 0;
    return sealed->key_bits && sealed->iv.length == SEALED_IV_SIZE;
}

static bool read_key(struct der file, struct sealed_key *sealed)
{
    struct der info, scheme, oid, options, part;
    return der_take(&file, DER_SEQUENCE, &info) && der_take(&info, DER_SEQUENCE, &scheme) &&
           der_take(&info, DER_OCTETS, &sealed->data) && sealed->data.length &&
           der_take(&scheme, DER_OID, &oid) && der_equal(oid, DER_TEXT(PKCS5 "\x0d")) &&
           der_take(&scheme, DER_SEQUENCE, &options) && der_take(&options, DER_SEQUENCE, &part) &&
           read_derivation(part, sealed) && der_take(&options, DER_SEQUENCE, &part) &&
           read_cipher(part, sealed);
}

bool sealed_key_read(struct sealed_key *sealed, const char *bytes, size_t length)
{
    struct error ignored;
    *sealed = (struct sealed_key){0};
    if (pem_read(bytes, length, "ENCRYPTED PRIVATE KEY", &sealed->file, &ignored) &&
        read_key(der_of(sealed->file.items), sealed))
        return true;
    pem_list_free(&sealed->file);
    return false;
}
