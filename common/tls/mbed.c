/* See mbed.h. The library's version is tested here and nowhere else. */
#define MBEDTLS_ALLOW_PRIVATE_ACCESS
#include "common/tls/mbed.h"

#include <errno.h>
#include <mbedtls/error.h>
#include <mbedtls/version.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/tls/pem.h"
#include "common/tls/pkcs8.h"

#define LINE MBEDTLS_VERSION_MAJOR
#if MBEDTLS_VERSION_NUMBER < 0x021c0000 || (LINE == 3 && MBEDTLS_VERSION_MINOR < 6) ||             \
    (LINE == 4 && MBEDTLS_VERSION_MINOR < 1)
#error "rouse needs mbedTLS 2.28, 3.6, or 4.1 and later"
#endif

#if LINE == 2
#include <mbedtls/aes.h>
#include <mbedtls/pkcs5.h>
#include <mbedtls/ssl_internal.h>
#else
#include <psa/crypto.h>
#endif

#if LINE > 2 && defined(MBEDTLS_SSL_PROTO_TLS1_3)
#define HAS_TLS13 1
#else
#define HAS_TLS13 0
#endif

/* Only 3.6 wants a generator in most calls, and only 4.1 has no PSS options. */
#if LINE == 3
#define AND_RANDOM , draw_random, NULL
#else
#define AND_RANDOM
#endif
#if LINE < 4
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
#if LINE > 2
    static pid_t prepared_in;
    pid_t self = getpid();
    if (prepared_in == self)
        return;
#if LINE == 3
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

#if LINE < 4
static int draw_random(UNUSED void *context, unsigned char *bytes, size_t length)
{
    mbed_random(bytes, length);
    return 0;
}
#endif

void mbed_sha256(const void *bytes, size_t length, unsigned char digest[MBED_SHA256_SIZE])
{
    mbed_prepare();
    if (mbedtls_md(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), bytes, length, digest) != 0)
        abort();
}

#if LINE == 2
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
#if LINE == 2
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
#if LINE < 4
    int code = mbedtls_pk_setup(
        key, mbedtls_pk_info_from_type(rsa_bits ? MBEDTLS_PK_RSA : MBEDTLS_PK_ECKEY));
    if (code)
        return code;
    if (rsa_bits)
        return mbedtls_rsa_gen_key(mbedtls_pk_rsa(*key), draw_random, NULL, (unsigned)rsa_bits,
                                   65537);
    return mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(*key), draw_random, NULL);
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
#if LINE < 4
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
#if LINE == 2 && !defined(MBEDTLS_ECDSA_ALT)
    /* As ECKEY, each use works on a fresh copy of the curve. Both types have the same context. */
    if (mbedtls_pk_get_type(key) == MBEDTLS_PK_ECKEY)
        key->pk_info = mbedtls_pk_info_from_type(MBEDTLS_PK_ECDSA);
#endif
}

bool mbed_key_is_rsa(const mbedtls_pk_context *key)
{
#if LINE < 4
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
#if LINE == 2
    int code =
        mbedtls_pk_sign(key, MBEDTLS_MD_SHA256, hash, sizeof hash, made, &size, draw_random, NULL);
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
#if LINE < 4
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

static const int suites[] = {
#if HAS_TLS13
    MBEDTLS_TLS1_3_AES_128_GCM_SHA256,
    MBEDTLS_TLS1_3_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS1_3_AES_256_GCM_SHA384,
#endif
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
    MBEDTLS_TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
    MBEDTLS_TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
    0,
};

/*
 * The cheapest key exchange comes first: X25519 on 2.28, and P-256 later, when it gained
 * precomputed tables. The larger curves are there for certificates.
 */
static void choose_algorithms(mbedtls_ssl_config *config)
{
    mbedtls_ssl_conf_ciphersuites(config, suites);
#if LINE == 2
    static const mbedtls_ecp_group_id groups[] = {
        MBEDTLS_ECP_DP_CURVE25519, MBEDTLS_ECP_DP_SECP256R1, MBEDTLS_ECP_DP_SECP384R1,
        MBEDTLS_ECP_DP_SECP521R1, MBEDTLS_ECP_DP_NONE};
    static const int hashes[] = {MBEDTLS_MD_SHA256, MBEDTLS_MD_SHA384, MBEDTLS_MD_SHA512,
                                 MBEDTLS_MD_NONE};
    mbedtls_ssl_conf_curves(config, groups);
    mbedtls_ssl_conf_sig_hashes(config, hashes);
    mbedtls_ssl_conf_min_version(config, MBEDTLS_SSL_MAJOR_VERSION_3, MBEDTLS_SSL_MINOR_VERSION_3);
#else
    static const uint16_t groups[] = {
        MBEDTLS_SSL_IANA_TLS_GROUP_SECP256R1, MBEDTLS_SSL_IANA_TLS_GROUP_X25519,
        MBEDTLS_SSL_IANA_TLS_GROUP_SECP384R1, MBEDTLS_SSL_IANA_TLS_GROUP_SECP521R1,
        MBEDTLS_SSL_IANA_TLS_GROUP_NONE};
    /* PSS is last: TLS 1.3 needs it, but 4.1.0 refuses a TLS 1.2 server that chooses it. */
    static const uint16_t signatures[] = {
        MBEDTLS_TLS1_3_SIG_ECDSA_SECP256R1_SHA256,
        MBEDTLS_TLS1_3_SIG_ECDSA_SECP384R1_SHA384,
        MBEDTLS_TLS1_3_SIG_ECDSA_SECP521R1_SHA512,
        MBEDTLS_TLS1_3_SIG_RSA_PKCS1_SHA256,
        MBEDTLS_TLS1_3_SIG_RSA_PKCS1_SHA384,
        MBEDTLS_TLS1_3_SIG_RSA_PKCS1_SHA512,
#if HAS_TLS13
        MBEDTLS_TLS1_3_SIG_RSA_PSS_RSAE_SHA256,
        MBEDTLS_TLS1_3_SIG_RSA_PSS_RSAE_SHA384,
        MBEDTLS_TLS1_3_SIG_RSA_PSS_RSAE_SHA512,
#endif
        MBEDTLS_TLS1_3_SIG_NONE
    };
    mbedtls_ssl_conf_groups(config, groups);
    mbedtls_ssl_conf_sig_algs(config, signatures);
#endif
}

int mbed_configure(mbedtls_ssl_config *config, bool server)
{
    int code =
        mbedtls_ssl_config_defaults(config, server ? MBEDTLS_SSL_IS_SERVER : MBEDTLS_SSL_IS_CLIENT,
                                    MBEDTLS_SSL_TRANSPORT_STREAM, MBEDTLS_SSL_PRESET_DEFAULT);
    if (code)
        return code;
    choose_algorithms(config);
#if LINE < 4
    mbedtls_ssl_conf_rng(config, draw_random, NULL);
#endif
    if (!server)
        mbedtls_ssl_conf_session_tickets(config, MBEDTLS_SSL_SESSION_TICKETS_DISABLED);
#if HAS_TLS13
    mbedtls_ssl_conf_tls13_key_exchange_modes(
        config, server ? MBEDTLS_SSL_TLS1_3_KEY_EXCHANGE_MODE_EPHEMERAL
                       : MBEDTLS_SSL_TLS1_3_KEY_EXCHANGE_MODE_EPHEMERAL_ALL);
#endif
#ifdef MBEDTLS_SSL_TLS1_3_SIGNAL_NEW_SESSION_TICKETS_ENABLED
    mbedtls_ssl_conf_tls13_enable_signal_new_session_tickets(
        config, MBEDTLS_SSL_TLS1_3_SIGNAL_NEW_SESSION_TICKETS_ENABLED);
#endif
    return 0;
}

static bool write_session(const mbedtls_ssl_session *session, struct buffer *out)
{
    unsigned char bytes[2048];
    size_t length = 0;
    mbedtls_ssl_session bare = *session;
#ifdef MBEDTLS_SSL_KEEP_PEER_CERTIFICATE
    bare.peer_cert = NULL;
#endif
    bool ok = mbedtls_ssl_session_save(&bare, bytes, sizeof bytes, &length) == 0;
    if (ok)
        buffer_add(out, bytes, length);
    explicit_bzero(bytes, sizeof bytes);
    explicit_bzero(&bare, sizeof bare);
    return ok;
}

static uint32_t keep_session(struct mbed_cache *cache, const unsigned char *handle, size_t length,
                             const mbedtls_ssl_session *session)
{
    struct buffer bytes = {0};
    uint32_t seconds = 0;
    if (length == MBED_HANDLE_SIZE && write_session(session, &bytes))
        seconds = cache->keep(cache->context, handle, &bytes);
    secret_free(&bytes);
    return seconds;
}

static int find_session(struct mbed_cache *cache, const unsigned char *handle, size_t length,
                        mbedtls_ssl_session *session)
{
    const struct buffer *bytes =
        length == MBED_HANDLE_SIZE ? cache->find(cache->context, handle) : NULL;
    if (!bytes)
        return MBEDTLS_ERR_SSL_INVALID_MAC;
    return mbedtls_ssl_session_load(session, (const unsigned char *)bytes->data, bytes->length);
}

#if LINE == 2
static int cache_get(void *cache, mbedtls_ssl_session *session)
{
    return find_session(cache, session->id, session->id_len, session);
}

static int cache_set(void *cache, const mbedtls_ssl_session *session)
{
    return !keep_session(cache, session->id, session->id_len, session);
}
#else
static int cache_get(void *cache, const unsigned char *id, size_t length,
                     mbedtls_ssl_session *session)
{
    return find_session(cache, id, length, session);
}

static int cache_set(void *cache, const unsigned char *id, size_t length,
                     const mbedtls_ssl_session *session)
{
    return !keep_session(cache, id, length, session);
}
#endif

#if HAS_TLS13
/* A ticket cannot be withheld at this point, but a lifetime of zero tells the client to drop it. */
static int ticket_write(void *cache, const mbedtls_ssl_session *session, unsigned char *start,
                        const unsigned char *end, size_t *length, uint32_t *seconds)
{
    const uint32_t week = 7 * 24 * 3600; /* the most that TLS 1.3 allows */
    if (end - start < MBED_HANDLE_SIZE)
        return MBEDTLS_ERR_SSL_BUFFER_TOO_SMALL;
    *length = MBED_HANDLE_SIZE;
    mbed_random(start, *length);
    *seconds = keep_session(cache, start, *length, session);
    if (*seconds > week)
        *seconds = week;
    return 0;
}

static int ticket_parse(void *cache, mbedtls_ssl_session *session, unsigned char *ticket,
                        size_t length)
{
    return find_session(cache, ticket, length, session);
}
#endif

void mbed_use_cache(mbedtls_ssl_config *config, struct mbed_cache *cache)
{
    mbedtls_ssl_conf_session_cache(config, cache, cache_get, cache_set);
#if HAS_TLS13
    /* Before 3.6.6 a ticket could be turned into a TLS 1.2 session with no client certificate. */
    if (mbedtls_version_get_number() < 0x03060600)
        return;
    mbedtls_ssl_conf_session_tickets_cb(config, ticket_write, ticket_parse, cache);
    mbedtls_ssl_conf_new_session_tickets(config, 1);
    mbedtls_ssl_conf_tls13_key_exchange_modes(config,
                                              MBEDTLS_SSL_TLS1_3_KEY_EXCHANGE_MODE_EPHEMERAL_ALL);
#endif
}

bool mbed_save_session(const mbedtls_ssl_context *ssl, struct buffer *out)
{
    const mbedtls_ssl_session *session = ssl->session;
    if (!session || !(mbed_is_tls13(ssl) ? session->ticket_len : session->id_len))
        return false;
    return write_session(session, out);
}

bool mbed_offer_session(mbedtls_ssl_context *ssl, const char *bytes, size_t length)
{
    mbedtls_ssl_session session;
    mbedtls_ssl_session_init(&session);
    bool ok = !mbedtls_ssl_session_load(&session, (const unsigned char *)bytes, length) &&
              !mbedtls_ssl_set_session(ssl, &session);
    mbedtls_ssl_session_free(&session);
    return ok;
}

enum mbed_phase mbed_phase(const mbedtls_ssl_context *ssl, bool server)
{
    int state = ssl->state;
    if (state == MBEDTLS_SSL_HANDSHAKE_OVER)
        return MBED_PHASE_DONE;
    if (state == (server ? MBEDTLS_SSL_CLIENT_HELLO : MBEDTLS_SSL_SERVER_HELLO))
        return MBED_PHASE_HELLO;
    if (state == (server ? MBEDTLS_SSL_CLIENT_CERTIFICATE : MBEDTLS_SSL_SERVER_CERTIFICATE))
        return MBED_PHASE_CERTIFICATE;
    int proof = server ? MBEDTLS_SSL_CERTIFICATE_VERIFY : MBEDTLS_SSL_SERVER_KEY_EXCHANGE;
#if HAS_TLS13
    if (mbed_is_tls13(ssl))
        proof = server ? MBEDTLS_SSL_CLIENT_CERTIFICATE_VERIFY : MBEDTLS_SSL_CERTIFICATE_VERIFY;
#endif
    return state == proof ? MBED_PHASE_PROOF : MBED_PHASE_OTHER;
}

#if LINE > 2 /* exported like the rest, but their header is no longer installed */
int mbedtls_ssl_flush_output(mbedtls_ssl_context *ssl);
int mbedtls_ssl_read_record(mbedtls_ssl_context *ssl, unsigned update_hs_digest);
#endif

int mbed_peek_certificates(mbedtls_ssl_context *ssl, struct der *message)
{
    const size_t header = 4;
    int code = mbedtls_ssl_flush_output(ssl);
    if (!code)
        code = mbedtls_ssl_read_record(ssl, !mbed_is_tls13(ssl));
    *message = (struct der){0};
    if (code)
        return code;
    ssl->keep_current_message = 1;
    if (ssl->in_msgtype == MBEDTLS_SSL_MSG_HANDSHAKE && ssl->in_hslen >= header &&
        ssl->in_msg[0] == MBEDTLS_SSL_HS_CERTIFICATE)
        *message = (struct der){ssl->in_msg + header, ssl->in_hslen - header};
    return 0;
}

bool mbed_is_tls13(UNUSED const mbedtls_ssl_context *ssl)
{
#if HAS_TLS13
    return ssl->tls_version == MBEDTLS_SSL_VERSION_TLS1_3;
#else
    return false;
#endif
}

bool mbed_is_ticket(UNUSED int code)
{
#if HAS_TLS13
    return code == MBEDTLS_ERR_SSL_RECEIVED_NEW_SESSION_TICKET;
#else
    return false;
#endif
}

bool mbed_is_old_protocol(int code)
{
#if LINE == 2
    return code == MBEDTLS_ERR_SSL_BAD_HS_PROTOCOL_VERSION;
#else
    return code == MBEDTLS_ERR_SSL_BAD_PROTOCOL_VERSION;
#endif
}

bool mbed_is_nothing_in_common(int code)
{
#if LINE == 2
    return code == MBEDTLS_ERR_SSL_NO_CIPHER_CHOSEN ||
           code == MBEDTLS_ERR_SSL_NO_USABLE_CIPHERSUITE;
#else
    return code == MBEDTLS_ERR_SSL_HANDSHAKE_FAILURE;
#endif
}

int mbed_received_alert(const mbedtls_ssl_context *ssl)
{
    return ssl->in_msgtype == MBEDTLS_SSL_MSG_ALERT ? ssl->in_msg[1] : -1;
}

void mbed_refuse(mbedtls_ssl_context *ssl, UNUSED bool server, int alert)
{
#if HAS_TLS13
    /*
     * The library changes its sending keys too late, so the peer could not read why it was
     * refused. Nothing has been sent under these keys yet, and nothing will be afterwards.
     */
    if (mbed_is_tls13(ssl)) {
        ssl->transform_out = server ? ssl->transform_application : ssl->transform_in;
        memset(ssl->cur_out_ctr, 0, sizeof ssl->cur_out_ctr);
    }
#endif
    mbedtls_ssl_send_alert_message(ssl, MBEDTLS_SSL_ALERT_LEVEL_FATAL, (unsigned char)alert);
}
