/* See mbed_ssl.h. */
#define MBEDTLS_ALLOW_PRIVATE_ACCESS
#include "common/tls/mbed_ssl.h"

#include <string.h>

#include "common/tls/pem.h"

#if MBEDTLS_VERSION_MAJOR > 2 && defined(MBEDTLS_SSL_PROTO_TLS1_3)
#define HAS_TLS13 1
#else
#define HAS_TLS13 0
#endif

/* TLS 1.2 mostly means that one end has mbedTLS 2.28, where ChaCha20 is quicker than AES-GCM. */
static const int suites[] = {
#if HAS_TLS13
    MBEDTLS_TLS1_3_AES_128_GCM_SHA256,
    MBEDTLS_TLS1_3_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS1_3_AES_256_GCM_SHA384,
#endif
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
    MBEDTLS_TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
    MBEDTLS_TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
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
#if MBEDTLS_VERSION_MAJOR == 2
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
#if MBEDTLS_VERSION_MAJOR < 4
    mbedtls_ssl_conf_rng(config, mbed_random_callback, NULL);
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
#if MBEDTLS_VERSION_MAJOR == 2
    /* Loading would parse the peer's certificate again. The member is public on this line only. */
    mbedtls_ssl_session bare = *session;
    bare.peer_cert = NULL;
    session = &bare;
#endif
    size_t length = 0;
    mbedtls_ssl_session_save(session, NULL, 0, &length);
    struct buffer bytes = {.data = xcalloc(length + 1, 1), .capacity = length + 1};
    bool ok = !mbedtls_ssl_session_save(session, (unsigned char *)bytes.data, length, &length);
    if (ok)
        buffer_add(out, bytes.data, length);
    secret_free(&bytes);
#if MBEDTLS_VERSION_MAJOR == 2
    explicit_bzero(&bare, sizeof bare);
#endif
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

#if MBEDTLS_VERSION_MAJOR == 2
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

mbedtls_x509_crt *mbed_unverified_chain(UNUSED const mbedtls_ssl_context *ssl)
{
#if HAS_TLS13
    return ssl->session_negotiate->peer_cert;
#else
    return NULL;
#endif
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
#if MBEDTLS_VERSION_MAJOR == 2
    return code == MBEDTLS_ERR_SSL_BAD_HS_PROTOCOL_VERSION;
#else
    return code == MBEDTLS_ERR_SSL_BAD_PROTOCOL_VERSION;
#endif
}

bool mbed_is_nothing_in_common(int code)
{
#if MBEDTLS_VERSION_MAJOR == 2
    return code == MBEDTLS_ERR_SSL_NO_CIPHER_CHOSEN ||
           code == MBEDTLS_ERR_SSL_NO_USABLE_CIPHERSUITE;
#else
    return code == MBEDTLS_ERR_SSL_HANDSHAKE_FAILURE;
#endif
}

int mbed_received_alert(const mbedtls_ssl_context *ssl, int code)
{
    static const unsigned char unencrypted_alert[] = {MBEDTLS_SSL_MSG_ALERT, 3, 3, 0, 2};
    if (code == MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE)
        return ssl->in_msgtype == MBEDTLS_SSL_MSG_ALERT ? ssl->in_msg[1] : -1;
    /* A TLS 1.3 client that refuses a server does not encrypt yet, which the library expects. */
    if (code == MBEDTLS_ERR_SSL_INVALID_MAC && mbed_is_tls13(ssl) &&
        memcmp(ssl->in_hdr, unencrypted_alert, sizeof unencrypted_alert) == 0)
        return ssl->in_hdr[sizeof unencrypted_alert + 1];
    return -1;
}
