/*
 * See conn.h and endpoint.h. The peer is a stranger until admit() says otherwise. A finished
 * handshake is not enough for that: admit() needs a chain that was verified on this connection, or
 * a session whose chain was.
 */
#include "common/tls/conn.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/address.h"
#include "common/base/clock.h"
#include "common/tls/alert.h"
#include "common/tls/pem.h"

#define RECORD_SIZE_MAX 16384

static int bio_read(void *context, unsigned char *bytes, size_t wanted)
{
    struct conn *conn = context;
    size_t left = conn->incoming.length - conn->incoming_used;
    size_t length = left < wanted ? left : wanted;
    conn->wants_input = !length;
    if (!length)
        return MBEDTLS_ERR_SSL_WANT_READ;
    memcpy(bytes, conn->incoming.data + conn->incoming_used, length);
    if (!precheck_feed(&conn->precheck, bytes, length, &conn->verification.cause)) {
        conn->verification.fault = FAULT_UNFIT;
        return MBEDTLS_ERR_X509_CERT_VERIFY_FAILED;
    }
    conn->incoming_used += length;
    if (length == left) {
        buffer_free(&conn->incoming);
        conn->incoming_used = 0;
    }
    return (int)length;
}

static int bio_write(void *context, const unsigned char *bytes, size_t length)
{
    struct conn *conn = context;
    buffer_add(&conn->outgoing, bytes, length);
    return (int)length;
}

static bool is_server(const struct conn *conn)
{
    return conn->endpoint->side == TLS_SERVER;
}

static void offer_session(struct conn *conn, const char *bytes, size_t length)
{
    struct session *session = &conn->session;
    int64_t now = clock_wall_ms();
    conn->may_resume = session_import(session, conn->host, bytes, length) &&
                       session_is_valid(session, now) &&
                       now - session->made_at < conn->endpoint->session_lifetime_ms &&
                       mbed_offer_session(&conn->ssl, session->secret.data, session->secret.length);
    secret_free(&session->secret);
}

struct conn *conn_new(struct tls_endpoint *endpoint, const char *host, const char *session,
                      size_t session_length)
{
    mbed_prepare();
    struct conn *conn = xcalloc(1, sizeof *conn);
    conn->endpoint = endpoint;
    conn->peer_title = is_server(conn) ? "the caller" : "the node";
    /* A client with no name to expect expects one that nobody has. */
    conn->host = is_server(conn) ? NULL : xstrdup(host ? host : "");
    conn->verification.trust = &endpoint->credentials->trust;
    conn->verification.holder = is_server(conn) ? TLS_CLIENT : TLS_SERVER;
    conn->verification.host = conn->host;
    mbedtls_ssl_init(&conn->ssl);
    int code = mbedtls_ssl_setup(&conn->ssl, &endpoint->config);
    if (code) { /* only for want of memory */
        fprintf(stderr, "cannot set up TLS: %s\n", mbed_explain(code).text);
        abort();
    }
    mbedtls_ssl_set_bio(&conn->ssl, conn, bio_write, bio_read, NULL);
    mbedtls_ssl_set_verify(&conn->ssl, trust_verify, &conn->verification);
    if (is_server(conn))
        return conn;
    /* Only for SNI, which takes no addresses. */
    struct in6_addr address;
    if (!host || address_parse(host, &address) || mbedtls_ssl_set_hostname(&conn->ssl, host))
        mbedtls_ssl_set_hostname(&conn->ssl, NULL);
    if (session)
        offer_session(conn, session, session_length);
    return conn;
}

void conn_free(struct conn *conn)
{
    if (!conn)
        return;
    mbedtls_ssl_free(&conn->ssl);
    precheck_stop(&conn->precheck);
    buffer_free(&conn->incoming);
    buffer_free(&conn->outgoing);
    free(conn->host);
    free(conn);
}

static struct session verified_session(const struct conn *conn)
{
    const struct verification *verification = &conn->verification;
    int64_t now = clock_wall_ms(), end = now + conn->endpoint->session_lifetime_ms;
    return (struct session){.peer = verification->identity,
                            .made_at = now,
                            .valid_until = end < verification->until ? end : verification->until,
                            .trusted_until = verification->until,
                            .tls13 = mbed_is_tls13(&conn->ssl)};
}

/* Resuming makes no new session, so that it can never prolong one. */
static uint32_t keep_session(void *context, const unsigned char *handle,
                             const struct buffer *secret)
{
    struct tls_endpoint *endpoint = context;
    if (!endpoint->handshaking || endpoint->handshaking->verification.fault != FAULT_NONE)
        return 0;
    struct session session = verified_session(endpoint->handshaking);
    if (!session_is_valid(&session, session.made_at))
        return 0;
    session.secret = *secret;
    tls_sessions_keep(&endpoint->sessions, handle, &session);
    return (uint32_t)((session.valid_until - session.made_at + SECOND_MS - 1) / SECOND_MS);
}

/* A connection may look up one handle only, or it could name another's session and prove its own.
 */
static const struct buffer *find_session(void *context, const unsigned char *handle)
{
    struct tls_endpoint *endpoint = context;
    struct conn *conn = endpoint->handshaking;
    if (!conn || (conn->looked_up && memcmp(conn->handle, handle, MBED_HANDLE_SIZE) != 0))
        return NULL;
    conn->looked_up = true;
    memcpy(conn->handle, handle, MBED_HANDLE_SIZE);
    const struct session *found = tls_sessions_find(&endpoint->sessions, handle);
    conn->may_resume = found && found->tls13 == mbed_is_tls13(&conn->ssl);
    if (!found || !conn->may_resume)
        return NULL;
    conn->session = *found;
    conn->session.secret = (struct buffer){0};
    return &found->secret;
}

struct tls_endpoint *tls_endpoint_new(struct tls_credentials *credentials, enum tls_side side,
                                      int64_t session_lifetime_ms)
{
    struct tls_endpoint *endpoint = xcalloc(1, sizeof *endpoint);
    mbedtls_ssl_config *config = &endpoint->config;
    endpoint->credentials = credentials;
    endpoint->side = side;
    endpoint->session_lifetime_ms = session_lifetime_ms;
    mbed_keep_tables(&credentials->key);
    mbed_keep_tables(&credentials->chain.pk);
    for (mbedtls_x509_crt *authority = &credentials->trust.bundle; authority;
         authority = authority->next)
        mbed_keep_tables(&authority->pk);
    mbedtls_ssl_config_init(config);
    int code = mbed_configure(config, side == TLS_SERVER);
    if (!code)
        code = mbedtls_ssl_conf_own_cert(config, &credentials->chain, &credentials->key);
    if (code) { /* only for want of memory */
        fprintf(stderr, "cannot set up TLS: %s\n", mbed_explain(code).text);
        abort();
    }
    mbedtls_ssl_conf_authmode(config, MBEDTLS_SSL_VERIFY_REQUIRED);
    mbedtls_ssl_conf_ca_chain(config, &credentials->trust.bundle, NULL);
    mbedtls_ssl_conf_cert_profile(config, mbed_profile());
    /* Told which CAs are wanted, some clients send nothing instead of learning "unknown CA". */
    mbedtls_ssl_conf_cert_req_ca_list(config, MBEDTLS_SSL_CERT_REQ_CA_LIST_DISABLED);
    if (side == TLS_SERVER && session_lifetime_ms > 0) {
        endpoint->cache = (struct mbed_cache){keep_session, find_session, endpoint};
        mbed_use_cache(config, &endpoint->cache);
    }
    return endpoint;
}

void tls_endpoint_set_alpn(struct tls_endpoint *endpoint, const char *name)
{
    endpoint->alpn[0] = name;
    mbedtls_ssl_conf_alpn_protocols(&endpoint->config, endpoint->alpn);
}

void tls_endpoint_free(struct tls_endpoint *endpoint)
{
    if (!endpoint)
        return;
    tls_sessions_free(&endpoint->sessions);
    mbedtls_ssl_config_free(&endpoint->config);
    free(endpoint);
}

static enum conn_status fail(struct conn *conn, enum tls_end end)
{
    conn->end = end;
    return CONN_FAILED;
}

static enum conn_status refuse(struct conn *conn, int alert)
{
    mbedtls_ssl_send_alert_message(&conn->ssl, MBEDTLS_SSL_ALERT_LEVEL_FATAL, (unsigned char)alert);
    return fail(conn, TLS_END_REFUSED);
}

static enum conn_status admit(struct conn *conn)
{
    const struct trust *trust = conn->verification.trust;
    precheck_stop(&conn->precheck);
    if (conn->verification.fault > FAULT_NONE) {
        conn->cause = conn->verification.cause;
        return refuse(conn, alert_for(conn->verification.fault));
    }
    if (conn->verification.fault == FAULT_NONE) {
        conn->session = verified_session(conn);
        return CONN_DONE;
    }
    conn->resumed = conn->verification.fault == FAULT_UNVERIFIED && conn->may_resume &&
                    conn->session.tls13 == mbed_is_tls13(&conn->ssl) && !trust->trouble &&
                    clock_wall_ms() <= conn->session.trusted_until;
    if (conn->resumed)
        return CONN_DONE;
    error_set(&conn->cause, "%s",
              trust->trouble ? trust->trouble : "the peer resumed a session that is not valid");
    return fail(conn, TLS_END_REFUSED);
}

static enum conn_status fail_on_alert(struct conn *conn, int alert, bool may_be_rejection)
{
    bool rejected = alert_explain(alert, conn->endpoint->credentials, conn->endpoint->side,
                                  conn->peer_title, may_be_rejection, &conn->cause);
    return fail(conn, rejected ? TLS_END_REJECTED : TLS_END_DROPPED);
}

/* The alert with which to refuse the peer, or 0 if its certificate was not the trouble. */
static int find_refusal(struct conn *conn, enum mbed_phase phase, int code)
{
    const struct verification *verification = &conn->verification;
    struct error *cause = &conn->cause;
    if (verification->fault > FAULT_NONE) {
        *cause = verification->cause;
        return alert_for(verification->fault);
    }
    if (code == MBEDTLS_ERR_SSL_NO_CLIENT_CERTIFICATE) {
        error_set(cause, "no certificate was presented");
        return mbed_is_tls13(&conn->ssl) ? ALERT_CERTIFICATE_REQUIRED : ALERT_HANDSHAKE_FAILURE;
    }
    if (code == MBEDTLS_ERR_SSL_INVALID_RECORD || code == MBEDTLS_ERR_SSL_INVALID_MAC ||
        code == MBEDTLS_ERR_SSL_UNEXPECTED_MESSAGE || code == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY)
        return 0;
    if (phase == MBED_PHASE_CERTIFICATE) {
        error_set(cause, "the certificate is damaged or of an unsupported kind (%s)",
                  mbed_explain(code).text);
        return ALERT_UNSUPPORTED_CERTIFICATE;
    }
    if (phase == MBED_PHASE_PROOF && verification->fault == FAULT_NONE) {
        error_set(cause, "certificate \"%s\" came without proof of its key (%s)",
                  verification->identity.name, mbed_explain(code).text);
        return ALERT_DECRYPT_ERROR;
    }
    return 0;
}

static enum conn_status fail_handshake(struct conn *conn, enum mbed_phase phase, int code,
                                       size_t written_before)
{
    int received = mbed_received_alert(&conn->ssl, code);
    if (received >= 0 && conn->verification.fault <= FAULT_NONE)
        return fail_on_alert(conn, received, true);
    int alert = find_refusal(conn, phase, code);
    if (alert) {
        conn->outgoing.length = written_before; /* drops the library's own, vaguer alert */
        return refuse(conn, alert);
    }
    if (mbed_is_old_protocol(code))
        error_set(&conn->cause, "the peer's TLS version is too old: 1.2 or newer is needed");
    else if (phase == MBED_PHASE_HELLO && mbed_is_nothing_in_common(code))
        error_set(&conn->cause, "no cipher suite in common that suits the node's certificate");
    else {
        error_set(&conn->cause, "%s (%s)",
                  phase == MBED_PHASE_HELLO ? "the peer does not speak TLS 1.2 or newer"
                                            : "the TLS handshake failed",
                  mbed_explain(code).text);
        return fail(conn, TLS_END_DROPPED);
    }
    return fail(conn, TLS_END_REFUSED);
}

/* Uses the keys of the CAs only, so the certificate's own key may be a slow one. */
static bool is_otherwise_trusted(const struct conn *conn, mbedtls_x509_crt *chain)
{
    struct verification trial = {.trust = conn->verification.trust, .holder = TLS_CLIENT};
    if (precheck_chain(chain->next, &trial.cause))
        trust_verify_chain(&trial, chain);
    return trial.fault == FAULT_NONE;
}

/*
 * A TLS 1.3 chain is encrypted, so the library only parses it, and it is prechecked and verified
 * here. A server that refuses it lets the handshake finish, for admit() to send the alert: until
 * then the library sends with keys that the client has already stopped reading with.
 */
static int verify_tls13_chain(struct conn *conn)
{
    struct verification *verification = &conn->verification;
    mbedtls_x509_crt *chain = mbed_unverified_chain(&conn->ssl);
    if (!chain)
        return MBEDTLS_ERR_SSL_NO_CLIENT_CERTIFICATE;
    if (precheck_chain(chain, &verification->cause))
        trust_verify_chain(verification, chain);
    else
        verification->fault = FAULT_UNFIT;
    /* Finishing checks one signature by the caller's key, which a stranger must not make slow. */
    bool can_finish =
        is_server(conn) && (!precheck_key_is_slow(chain) || is_otherwise_trusted(conn, chain));
    return verification->fault == FAULT_NONE || can_finish ? 0
                                                           : MBEDTLS_ERR_X509_CERT_VERIFY_FAILED;
}

static int step(struct conn *conn, enum mbed_phase phase)
{
    bool reads_tls13_chain = phase == MBED_PHASE_CERTIFICATE && mbed_is_tls13(&conn->ssl);
    if (reads_tls13_chain)
        mbedtls_ssl_set_hs_authmode(&conn->ssl, MBEDTLS_SSL_VERIFY_NONE);
    conn->endpoint->handshaking = conn;
    int code = mbedtls_ssl_handshake_step(&conn->ssl);
    conn->endpoint->handshaking = NULL;
    return !code && reads_tls13_chain ? verify_tls13_chain(conn) : code;
}

enum conn_status conn_handshake(struct conn *conn)
{
    enum mbed_phase phase;
    while ((phase = mbed_phase(&conn->ssl, is_server(conn))) != MBED_PHASE_DONE) {
        size_t written_before = conn->outgoing.length;
        int code = step(conn, phase);
        if (code == MBEDTLS_ERR_SSL_WANT_READ)
            return CONN_WAITING;
        if (code)
            return fail_handshake(conn, phase, code, written_before);
    }
    return admit(conn);
}

static enum conn_status fail_broken(struct conn *conn, const char *cause)
{
    error_set(&conn->cause, "the TLS connection broke: %s", cause);
    return fail(conn, TLS_END_DROPPED);
}

enum conn_status conn_read(struct conn *conn, struct buffer *out)
{
    size_t written_before = conn->outgoing.length;
    conn->wants_input = false;
    char *end = buffer_reserve(out, RECORD_SIZE_MAX);
    int got = mbedtls_ssl_read(&conn->ssl, (unsigned char *)end, RECORD_SIZE_MAX);
    buffer_extend(out, got > 0 ? (size_t)got : 0);
    if (!out->length)
        buffer_free(out);
    if (got > 0) {
        conn->has_received = true;
        return CONN_DONE;
    }
    if (got == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY)
        return CONN_CLOSED;
    /* In TLS 1.3 a client's handshake is over before the server has looked at its certificate. */
    bool may_be_rejection =
        !is_server(conn) && mbed_is_tls13(&conn->ssl) && !conn->resumed && !conn->has_received;
    if (got == MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE)
        return fail_on_alert(conn, mbed_received_alert(&conn->ssl, got), may_be_rejection);
    /* A node that also distrusts such a key refuses it too early for its alert to be readable. */
    if (got == MBEDTLS_ERR_SSL_INVALID_MAC && may_be_rejection &&
        precheck_key_is_slow(&conn->endpoint->credentials->chain))
        return fail_on_alert(conn, ALERT_UNSUPPORTED_CERTIFICATE, true);
    if (got != 0 && got != MBEDTLS_ERR_SSL_WANT_READ && !mbed_is_ticket(got))
        return fail_broken(conn, mbed_explain(got).text);
    /* The library answers each attempt with a warning, which would pile up in `outgoing`. */
    if (conn->outgoing.length > written_before)
        return fail_broken(conn, "the peer tried to renegotiate");
    return conn->wants_input ? CONN_WAITING : CONN_DONE;
}

enum conn_status conn_write(struct conn *conn, const char *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        int taken =
            mbedtls_ssl_write(&conn->ssl, (const unsigned char *)bytes + done, length - done);
        if (taken <= 0)
            return fail_broken(conn, mbed_explain(taken).text);
        done += (size_t)taken;
    }
    return CONN_DONE;
}

void conn_close_notify(struct conn *conn)
{
    mbedtls_ssl_close_notify(&conn->ssl);
}

bool conn_save_session(struct conn *conn, struct buffer *out)
{
    struct session *session = &conn->session;
    bool ok = !is_server(conn) && !conn->resumed && session_is_valid(session, clock_wall_ms()) &&
              mbed_save_session(&conn->ssl, &session->secret);
    if (ok)
        session_export(session, conn->host, out);
    secret_free(&session->secret);
    return ok;
}
