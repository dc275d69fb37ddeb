/* See mbed.h. */
#define MBEDTLS_ALLOW_PRIVATE_ACCESS
#include "common/tls/mbed.h"

#include <errno.h>
#include <mbedtls/error.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/tls/pem.h"
#include "common/tls/pkcs8.h"

#if MBEDTLS_VERSION_MAJOR == 2
#include <mbedtls/aes.h>
#include <mbedtls/pkcs5.h>
#else
#include <psa/crypto.h>
#endif

/* Only 3.6 wants a generator in most calls, and only 4.1 has no PSS options. */
#if MBEDTLS_VERSION_MAJOR == 3
#define AND_RANDOM , mbed_random_callback, NULL
#else
#define AND_RANDOM
#endif
#if MBEDTLS_VERSION_MAJOR < 4
#define SCHEME_OF(signed_thing) (signed_thing)->sig_pk, (signed_thing)->sig_opts
#else
#define SCHEME_OF(signed_thing) (signed_thing)->sig_pk
#endif

const char *mbed_version(void)
{
    static char text[32];
    unsigned number = mbedtls_version_get_number();
    snprintf(text, sizeof text, "mbedTLS %u.%u.%u", number >> 24, number >> 16 & 0xff,
             number >> 8 & 0xff);
    return text;
}

void mbed_prepare(void)
{
#if MBEDTLS_VERSION_MAJOR > 2
    static pid_t prepared_in;
    pid_t self = getpid();
    if (prepared_in == self)
        return;
#if MBEDTLS_VERSION_MAJOR == 3
    /* 3.6 would repeat its parent's random numbers, and with them its ephemeral keys. */
    if (prepared_in)
        mbedtls_psa_crypto_free();
#endif
    if (psa_crypto_init() != PSA_SUCCESS) {
        fputs("mbedTLS cannot start: it found no source of randomness\n", stderr);
        abort();
    }
    prepared_in = self;
#endif
}

struct mbed_text mbed_explain(int code)
{
    struct mbed_text explanation;
    mbedtls_strerror(code, explanation.text, sizeof explanation.text);
    return explanation;
}

void mbed_random(void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t got = TEMP_FAILURE_RETRY(getrandom((char *)bytes + done, length - done, 0));
        if (got <= 0) {
            perror("getrandom");
            abort();
        }
        done += (size_t)got;
    }
}

int mbed_random_callback(UNUSED void *context, unsigned char *bytes, size_t length)
{
    mbed_random(bytes, length);
    return 0;
}

void mbed_sha256(const void *bytes, size_t length, unsigned char digest[MBED_SHA256_SIZE])
{
    mbed_prepare();
    if (mbedtls_md(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), bytes, length, digest) != 0)
        abort();
}

#if MBEDTLS_VERSION_MAJOR == 2
/* 2.28 has PBKDF2 and AES, but does not use them together on the keys that OpenSSL writes. */
static int decrypt_key(mbedtls_pk_context *key, const struct pkcs8 *pkcs8, const char *passphrase)
{
    unsigned char secret[32], iv[PKCS8_IV_SIZE];
    size_t length = pkcs8->data.length;
    unsigned char *plain = xcalloc(length, 1);
    mbedtls_md_context_t hmac;
    mbedtls_aes_context aes;
    mbedtls_md_init(&hmac);
    mbedtls_aes_init(&aes);
    memcpy(iv, pkcs8->iv.bytes, sizeof iv);
    bool ok =
        !mbedtls_md_setup(&hmac, mbedtls_md_info_from_type(pkcs8->hash), 1) &&
        !mbedtls_pkcs5_pbkdf2_hmac(&hmac, (const unsigned char *)passphrase, strlen(passphrase),
                                   pkcs8->salt.bytes, pkcs8->salt.length, (unsigned)pkcs8->rounds,
                                   pkcs8->key_bits / 8, secret) &&
        !mbedtls_aes_setkey_dec(&aes, secret, pkcs8->key_bits) &&
        !mbedtls_aes_crypt_cbc(&aes, MBEDTLS_AES_DECRYPT, length, iv, pkcs8->data.bytes, plain) &&
        plain[length - 1] < length &&
        !mbedtls_pk_parse_key(key, plain, length - plain[length - 1], NULL, 0);
    mbedtls_md_free(&hmac);
    mbedtls_aes_free(&aes);
    explicit_bzero(secret, sizeof secret);
    explicit_bzero(plain, length);
    free(plain);
    return ok ? 0 : MBEDTLS_ERR_PK_PASSWORD_MISMATCH;
}
#endif

int mbed_parse_key(mbedtls_pk_context *key, const char *bytes, size_t length,
                   const char *passphrase)
{
#if MBEDTLS_VERSION_MAJOR == 2
    struct pkcs8 pkcs8;
    if (passphrase && pkcs8_read(&pkcs8, bytes, length)) {
        int code = decrypt_key(key, &pkcs8, passphrase);
        pem_list_free(&pkcs8.file);
        return code;
    }
#endif
    return mbedtls_pk_parse_key(key, (const unsigned char *)bytes, length,
                                (const unsigned char *)passphrase,
                                passphrase ? strlen(passphrase) : 0 AND_RANDOM);
}

int mbed_generate_key(mbedtls_pk_context *key, int rsa_bits)
{
#if MBEDTLS_VERSION_MAJOR < 4
    int code = mbedtls_pk_setup(
        key, mbedtls_pk_info_from_type(rsa_bits ? MBEDTLS_PK_RSA : MBEDTLS_PK_ECKEY));
    if (code)
        return code;
    if (rsa_bits)
        return mbedtls_rsa_gen_key(mbedtls_pk_rsa(*key), mbed_random_callback, NULL,
                                   (unsigned)rsa_bits, 65537);
    return mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(*key), mbed_random_callback,
                               NULL);
#else
    psa_key_attributes_t attributes = PSA_KEY_ATTRIBUTES_INIT;
    psa_set_key_type(&attributes, rsa_bits ? PSA_KEY_TYPE_RSA_KEY_PAIR
                                           : PSA_KEY_TYPE_ECC_KEY_PAIR(PSA_ECC_FAMILY_SECP_R1));
    psa_set_key_bits(&attributes, rsa_bits ? (size_t)rsa_bits : 256);
    psa_set_key_usage_flags(&attributes, PSA_KEY_USAGE_EXPORT);
    mbedtls_svc_key_id_t id;
    int code = psa_generate_key(&attributes, &id);
    if (code)
        return code;
    code = mbedtls_pk_copy_from_psa(id, key);
    psa_destroy_key(id);
    return code;
#endif
}

int mbed_check_pair(mbedtls_pk_context *public_key, mbedtls_pk_context *private_key)
{
#if MBEDTLS_VERSION_MAJOR < 4
    return mbedtls_pk_check_pair(public_key, private_key AND_RANDOM);
#else
    /* 4.1.0's own check fails good RSA keys. */
    unsigned char hash[MBED_SHA256_SIZE];
    struct buffer proof = {0};
    mbed_sha256("pair", 4, hash);
    int code = mbed_sign(private_key, "pair", 4, &proof);
    if (!code)
        code = mbedtls_pk_verify(public_key, MBEDTLS_MD_SHA256, hash, sizeof hash,
                                 der_of(&proof).bytes, proof.length);
    buffer_free(&proof);
    return code;
#endif
}

void mbed_keep_tables(UNUSED mbedtls_pk_context *key)
{
#if MBEDTLS_VERSION_MAJOR == 2 && !defined(MBEDTLS_ECDSA_ALT)
    /* As ECKEY, each use works on a fresh copy of the curve. As ECDSA, its tables are kept. */
    mbedtls_pk_context ecdsa;
    mbedtls_pk_init(&ecdsa);
    if (mbedtls_pk_get_type(key) != MBEDTLS_PK_ECKEY ||
        mbedtls_pk_setup(&ecdsa, mbedtls_pk_info_from_type(MBEDTLS_PK_ECDSA)) ||
        mbedtls_ecdsa_from_keypair(mbedtls_pk_ec(ecdsa), mbedtls_pk_ec(*key))) {
        mbedtls_pk_free(&ecdsa);
        return;
    }
    mbedtls_pk_free(key);
    *key = ecdsa;
#endif
}

bool mbed_key_is_rsa(const mbedtls_pk_context *key)
{
#if MBEDTLS_VERSION_MAJOR < 4
    return mbedtls_pk_can_do(key, MBEDTLS_PK_RSA);
#else
    return PSA_KEY_TYPE_IS_RSA(mbedtls_pk_get_key_type(key));
#endif
}

int mbed_sign(mbedtls_pk_context *key, const void *bytes, size_t length, struct buffer *signature)
{
    unsigned char hash[MBED_SHA256_SIZE], made[MBEDTLS_PK_SIGNATURE_MAX_SIZE];
    size_t size = 0;
    mbed_sha256(bytes, length, hash);
#if MBEDTLS_VERSION_MAJOR == 2
    int code = mbedtls_pk_sign(key, MBEDTLS_MD_SHA256, hash, sizeof hash, made, &size,
                               mbed_random_callback, NULL);
#else
    int code = mbedtls_pk_sign(key, MBEDTLS_MD_SHA256, hash, sizeof hash, made, sizeof made,
                               &size AND_RANDOM);
#endif
    if (!code)
        buffer_add(signature, made, size);
    return code;
}

const mbedtls_x509_crt_profile *mbed_profile(void)
{
    static const mbedtls_x509_crt_profile profile = {
        .allowed_mds = MBEDTLS_X509_ID_FLAG(MBEDTLS_MD_SHA256) |
                       MBEDTLS_X509_ID_FLAG(MBEDTLS_MD_SHA384) |
                       MBEDTLS_X509_ID_FLAG(MBEDTLS_MD_SHA512),
        .allowed_pks = UINT32_MAX,
        .allowed_curves = MBEDTLS_X509_ID_FLAG(MBEDTLS_ECP_DP_SECP256R1) |
                          MBEDTLS_X509_ID_FLAG(MBEDTLS_ECP_DP_SECP384R1) |
                          MBEDTLS_X509_ID_FLAG(MBEDTLS_ECP_DP_SECP521R1),
        .rsa_min_bitlen = MBED_RSA_BITS_MIN,
    };
    return &profile;
}

bool mbed_key_is_strong(const mbedtls_pk_context *key)
{
    size_t bits = mbedtls_pk_get_bitlen(key);
    if (mbed_key_is_rsa(key))
        return bits >= MBED_RSA_BITS_MIN;
#if MBEDTLS_VERSION_MAJOR < 4
    return mbedtls_pk_can_do(key, MBEDTLS_PK_ECDSA) &&
           (mbed_profile()->allowed_curves & MBEDTLS_X509_ID_FLAG(mbedtls_pk_ec(*key)->grp.id));
#else
    return bits >= 256 &&
           PSA_KEY_TYPE_ECC_GET_FAMILY(mbedtls_pk_get_key_type(key)) == PSA_ECC_FAMILY_SECP_R1;
#endif
}

bool mbed_is_ca(const mbedtls_x509_crt *certificate)
{
    return certificate->version < 3 || certificate->ca_istrue;
}

bool mbed_crl_hash_is_strong(const mbedtls_x509_crl *crl)
{
    return crl->sig_md != MBEDTLS_MD_NONE &&
           (mbed_profile()->allowed_mds & MBEDTLS_X509_ID_FLAG(crl->sig_md));
}

/* The hash's length, or 0. */
static size_t hash_part(mbedtls_md_type_t type, const mbedtls_x509_buf *part, unsigned char *hash)
{
    const mbedtls_md_info_t *info = mbedtls_md_info_from_type(type);
    return info && !mbedtls_md(info, part->p, part->len, hash) ? mbedtls_md_get_size(info) : 0;
}

bool mbed_certificate_signed_by(const mbedtls_x509_crt *certificate, mbedtls_pk_context *key)
{
    unsigned char hash[MBEDTLS_MD_MAX_SIZE];
    size_t size = hash_part(certificate->sig_md, &certificate->tbs, hash);
    return size && !mbedtls_pk_verify_ext(SCHEME_OF(certificate), key, certificate->sig_md, hash,
                                          size, certificate->sig.p, certificate->sig.len);
}

bool mbed_crl_signed_by(const mbedtls_x509_crl *crl, mbedtls_pk_context *key)
{
    unsigned char hash[MBEDTLS_MD_MAX_SIZE];
    size_t size = hash_part(crl->sig_md, &crl->tbs, hash);
    return size && !mbedtls_pk_verify_ext(SCHEME_OF(crl), key, crl->sig_md, hash, size, crl->sig.p,
                                          crl->sig.len);
}

bool mbed_request_signed(mbedtls_x509_csr *request)
{
    unsigned char hash[MBEDTLS_MD_MAX_SIZE];
    size_t size = hash_part(request->sig_md, &request->cri, hash);
    return size && !mbedtls_pk_verify_ext(SCHEME_OF(request), &request->pk, request->sig_md, hash,
                                          size, request->sig.p, request->sig.len);
}
