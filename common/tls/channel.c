/*
 * See channel.h. The peer is a stranger until admit() says otherwise, and admit() does not take
 * the library's word for it: it wants this connection's own judgement, or the session of one.
 */
#include "common/tls/channel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/address.h"
#include "common/base/clock.h"
#include "common/tls/alert.h"
#include "common/tls/pem.h"
#include "common/tls/screen.h"

#define RECORD_SIZE_MAX 16384

static int give_incoming(void *context, unsigned char *bytes, size_t wanted)
{
    struct channel *channel = context;
    size_t left = channel->incoming.length - channel->incoming_used;
    size_t length = left < wanted ? left : wanted;
    channel->starved = !length;
    if (!length)
        return MBEDTLS_ERR_SSL_WANT_READ;
    memcpy(bytes, channel->incoming.data + channel->incoming_used, length);
    channel->incoming_used += length;
    if (length == left) {
        buffer_free(&channel->incoming);
        channel->incoming_used = 0;
    }
    return (int)length;
}

static int take_outgoing(void *context, const unsigned char *bytes, size_t length)
{
    struct channel *channel = context;
    buffer_add(&channel->outgoing, bytes, length);
    return (int)length;
}

static bool is_server(const struct channel *channel)
{
    return channel->endpoint->side == TLS_SERVER;
}

static void offer_session(struct channel *channel, const char *bytes, size_t length)
{
    struct session *session = &channel->session;
    int64_t now = clock_wall_ms();
    channel->may_resume =
        session_import(session, channel->host, bytes, length) && session_is_valid(session, now) &&
        now - session->made_at < channel->endpoint->session_lifetime_ms &&
        mbed_offer_session(&channel->ssl, session->secret.data, session->secret.length);
    secret_free(&session->secret);
}

struct channel *channel_new(struct tls_endpoint *endpoint, const char *host, const char *session,
                            size_t session_length)
{
    mbed_prepare();
    struct channel *channel = xcalloc(1, sizeof *channel);
    channel->endpoint = endpoint;
    /* A client with no name to expect expects one that nobody has. */
    channel->host = is_server(channel) ? NULL : xstrdup(host ? host : "");
    channel->judgement.trust = &endpoint->credentials->trust;
    channel->judgement.holder = is_server(channel) ? TLS_CLIENT : TLS_SERVER;
    channel->judgement.host = channel->host;
    mbedtls_ssl_init(&channel->ssl);
    int code = mbedtls_ssl_setup(&channel->ssl, &endpoint->config);
    if (code) { /* only for lack of memory */
        fprintf(stderr, "cannot set up TLS: %s\n", mbed_explain(code).text);
        abort();
    }
    mbedtls_ssl_set_bio(&channel->ssl, channel, take_outgoing, give_incoming, NULL);
    mbedtls_ssl_set_verify(&channel->ssl, trust_verify, &channel->judgement);
    if (is_server(channel))
        return channel;
    /* Only for SNI, which takes no addresses. */
    struct in6_addr address;
    if (!host || address_parse(host, &address) || mbedtls_ssl_set_hostname(&channel->ssl, host))
        mbedtls_ssl_set_hostname(&channel->ssl, NULL);
    if (session)
        offer_session(channel, session, session_length);
    return channel;
}

void channel_free(struct channel *channel)
{
    if (!channel)
        return;
    mbedtls_ssl_free(&channel->ssl);
    buffer_free(&channel->incoming);
    buffer_free(&channel->outgoing);
    free(channel->host);
    free(channel);
}

static struct session judged_session(const struct channel *channel)
{
    const struct judgement *judgement = &channel->judgement;
    int64_t now = clock_wall_ms(), end = now + channel->endpoint->session_lifetime_ms;
    return (struct session){.peer = judgement->identity,
                            .made_at = now,
                            .valid_until = end < judgement->until ? end : judgement->until,
                            .trusted_until = judgement->until,
                            .tls13 = mbed_is_tls13(&channel->ssl)};
}

/* Resuming makes no new session, so that it can never prolong one. */
uint32_t channel_keep_session(void *context, const unsigned char *handle,
                              const struct buffer *secret)
{
    struct tls_endpoint *endpoint = context;
    if (!endpoint->shaking || endpoint->shaking->judgement.fault != FAULT_NONE)
        return 0;
    struct session session = judged_session(endpoint->shaking);
    if (!session_is_valid(&session, session.made_at))
        return 0;
    session.secret = *secret;
    tls_sessions_keep(&endpoint->sessions, handle, &session);
    return (uint32_t)((session.valid_until - session.made_at + SECOND_MS - 1) / SECOND_MS);
}

/* One handle a connection: naming one session and proving another must not mix their owners. */
const struct buffer *channel_find_session(void *context, const unsigned char *handle)
{
    struct tls_endpoint *endpoint = context;
    struct channel *channel = endpoint->shaking;
    if (!channel || (channel->looked_up && memcmp(channel->handle, handle, MBED_HANDLE_SIZE) != 0))
        return NULL;
    channel->looked_up = true;
    memcpy(channel->handle, handle, MBED_HANDLE_SIZE);
    const struct session *found = tls_sessions_find(&endpoint->sessions, handle);
    channel->may_resume = found && found->tls13 == mbed_is_tls13(&channel->ssl);
    if (!found || !channel->may_resume)
        return NULL;
    channel->session = *found;
    channel->session.secret = (struct buffer){0};
    return &found->secret;
}

static enum channel_status fail(struct channel *channel, enum tls_end end)
{
    channel->end = end;
    return CHANNEL_FAILED;
}

static enum channel_status admit(struct channel *channel)
{
    const struct trust *trust = channel->judgement.trust;
    if (channel->judgement.fault == FAULT_NONE) {
        channel->session = judged_session(channel);
        return CHANNEL_DONE;
    }
    channel->resumed = channel->judgement.fault == FAULT_UNJUDGED && channel->may_resume &&
                       channel->session.tls13 == mbed_is_tls13(&channel->ssl) && !trust->trouble &&
                       clock_wall_ms() <= channel->session.trusted_until;
    if (channel->resumed)
        return CHANNEL_DONE;
    error_set(&channel->cause, "%s",
              trust->trouble ? trust->trouble : "the peer resumed a session that is not valid");
    return fail(channel, TLS_END_REFUSED);
}

static enum channel_status hear_alert(struct channel *channel, bool may_be_rejection)
{
    bool rejected =
        alert_explain(mbed_received_alert(&channel->ssl), channel->endpoint->credentials,
                      channel->endpoint->side, may_be_rejection, &channel->cause);
    return fail(channel, rejected ? TLS_END_REJECTED : TLS_END_DROPPED);
}

/* The alert with which to refuse the peer, or 0 if its certificate was not the trouble. */
static int find_refusal(struct channel *channel, enum mbed_phase phase, int code)
{
    const struct judgement *judgement = &channel->judgement;
    struct error *cause = &channel->cause;
    if (judgement->fault > FAULT_NONE) {
        *cause = judgement->cause;
        return alert_for(judgement->fault);
    }
    if (code == MBEDTLS_ERR_SSL_NO_CLIENT_CERTIFICATE) {
        error_set(cause, "no certificate was presented");
        return mbed_is_tls13(&channel->ssl) ? ALERT_CERTIFICATE_REQUIRED : ALERT_HANDSHAKE_FAILURE;
    }
    if (code == MBEDTLS_ERR_SSL_INVALID_RECORD || code == MBEDTLS_ERR_SSL_INVALID_MAC ||
        code == MBEDTLS_ERR_SSL_UNEXPECTED_MESSAGE || code == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY)
        return 0;
    if (phase == MBED_PHASE_CERTIFICATE) {
        error_set(cause, "the certificate is damaged or of an unsupported kind (%s)",
                  mbed_explain(code).text);
        return ALERT_UNSUPPORTED_CERTIFICATE;
    }
    if (phase == MBED_PHASE_PROOF && judgement->fault == FAULT_NONE) {
        error_set(cause, "certificate \"%s\" came without proof of its key (%s)",
                  judgement->identity.name, mbed_explain(code).text);
        return ALERT_DECRYPT_ERROR;
    }
    return 0;
}

static enum channel_status fail_handshake(struct channel *channel, enum mbed_phase phase, int code,
                                          size_t written_before)
{
    if (code == MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE && mbed_received_alert(&channel->ssl) >= 0)
        return hear_alert(channel, true);
    int alert = find_refusal(channel, phase, code);
    if (alert) {
        channel->outgoing.length = written_before;
        mbed_refuse(&channel->ssl, is_server(channel), alert);
        return fail(channel, TLS_END_REFUSED);
    }
    if (mbed_is_old_protocol(code))
        error_set(&channel->cause, "the peer's TLS version is too old: 1.2 or newer is needed");
    else if (phase == MBED_PHASE_HELLO && mbed_is_nothing_in_common(code))
        error_set(&channel->cause, "no cipher suite in common that suits the node's certificate");
    else {
        error_set(&channel->cause, "%s (%s)",
                  phase == MBED_PHASE_HELLO ? "the peer does not speak TLS 1.2 or newer"
                                            : "the TLS handshake failed",
                  mbed_explain(code).text);
        return fail(channel, TLS_END_DROPPED);
    }
    return fail(channel, TLS_END_REFUSED);
}

static int step(struct channel *channel, enum mbed_phase phase)
{
    struct der message = {0};
    int code =
        phase == MBED_PHASE_CERTIFICATE ? mbed_peek_certificates(&channel->ssl, &message) : 0;
    if (code)
        return code;
    if (!screen_certificates(message, mbed_is_tls13(&channel->ssl), &channel->judgement.cause)) {
        channel->judgement.fault = FAULT_UNFIT;
        return MBEDTLS_ERR_X509_CERT_VERIFY_FAILED;
    }
    channel->endpoint->shaking = channel;
    code = mbedtls_ssl_handshake_step(&channel->ssl);
    channel->endpoint->shaking = NULL;
    return code;
}

enum channel_status channel_handshake(struct channel *channel)
{
    enum mbed_phase phase;
    while ((phase = mbed_phase(&channel->ssl, is_server(channel))) != MBED_PHASE_DONE) {
        size_t written_before = channel->outgoing.length;
        int code = step(channel, phase);
        if (code == MBEDTLS_ERR_SSL_WANT_READ)
            return CHANNEL_WAITING;
        if (code)
            return fail_handshake(channel, phase, code, written_before);
    }
    return admit(channel);
}

static enum channel_status break_off(struct channel *channel, const char *cause)
{
    error_set(&channel->cause, "the TLS connection broke: %s", cause);
    return fail(channel, TLS_END_DROPPED);
}

enum channel_status channel_read(struct channel *channel, struct buffer *out)
{
    unsigned char plain[RECORD_SIZE_MAX];
    size_t written_before = channel->outgoing.length;
    channel->starved = false;
    int got = mbedtls_ssl_read(&channel->ssl, plain, sizeof plain);
    if (got > 0) {
        channel->heard = true;
        buffer_add(out, plain, (size_t)got);
        return CHANNEL_DONE;
    }
    if (got == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY)
        return CHANNEL_CLOSED;
    /* In TLS 1.3 a client's handshake is over before the server has looked at its certificate. */
    if (got == MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE)
        return hear_alert(channel, !is_server(channel) && mbed_is_tls13(&channel->ssl) &&
                                       !channel->resumed && !channel->heard);
    if (got != 0 && got != MBEDTLS_ERR_SSL_WANT_READ && !mbed_is_ticket(got))
        return break_off(channel, mbed_explain(got).text);
    /* The library only declines, and would go on declining into our buffer. */
    if (channel->outgoing.length > written_before)
        return break_off(channel, "the peer tried to renegotiate");
    return channel->starved ? CHANNEL_WAITING : CHANNEL_DONE;
}

enum channel_status channel_write(struct channel *channel, const char *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        int taken =
            mbedtls_ssl_write(&channel->ssl, (const unsigned char *)bytes + done, length - done);
        if (taken <= 0)
            return break_off(channel, mbed_explain(taken).text);
        done += (size_t)taken;
    }
    return CHANNEL_DONE;
}

void channel_say_goodbye(struct channel *channel)
{
    mbedtls_ssl_close_notify(&channel->ssl);
}

bool channel_save_session(struct channel *channel, struct buffer *out)
{
    struct session *session = &channel->session;
    bool ok = !is_server(channel) && !channel->resumed &&
              session_is_valid(session, clock_wall_ms()) &&
              mbed_save_session(&channel->ssl, &session->secret);
    if (ok)
        session_export(session, channel->host, out);
    secret_free(&session->secret);
    return ok;
}
