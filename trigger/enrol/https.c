#include "trigger/enrol/https.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/base/address.h"
#include "common/base/clock.h"
#include "common/base/units.h"
#include "common/net/dial.h"
#include "common/tls/mbed_ssl.h"
#include "trigger/net/resolver.h"

/* From the connection to the end of the response. Jetty can sit on a request for 30 seconds. */
#define ANSWER_MS MINUTE_MS
#define RESPONSE_MAX TLS_CRL_FILE_MAX
#define READ_SIZE 16384

struct call {
    bool dialled;
    int fd;
    int64_t give_up_at_ms;
    struct error cause; /* if the socket failed; otherwise empty */
    struct verification verification;
    mbedtls_ssl_config config;
    mbedtls_ssl_context ssl;
};

static void on_dialled(void *context, int fd, const char *cause)
{
    struct call *call = context;
    call->dialled = true;
    call->fd = fd;
    if (fd < 0)
        error_set(&call->cause, "%s", cause);
}

static void wake(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
}

static bool connect_to(struct call *call, const struct https_server *server, struct error *error)
{
    struct resolver *resolver = resolver_new(server->base);
    struct event *deadline = evtimer_new(server->base, wake, NULL);
    struct timeval span = clock_timeval(server->connect_timeout_ms);
    evtimer_add(deadline, &span);
    struct dial *dial = dial_new(&(struct dial_setup){
        .base = server->base,
        .names = resolver_service(resolver),
        .title = "the server",
        .host = server->name.host,
        .port = server->name.port,
        .proxy = server->proxy,
        .timeout_ms = server->connect_timeout_ms,
        .on_done = on_dialled,
        .context = call,
    });
    dial_start(dial);
    while (!call->dialled && evtimer_pending(deadline, NULL))
        event_base_loop(server->base, EVLOOP_ONCE);
    if (!call->dialled) {
        dial_describe(dial, error);
        error_set(&call->cause, "timed out %s", error->text);
    }
    dial_free(dial);
    event_free(deadline);
    resolver_free(resolver);
    call->give_up_at_ms = clock_steady_ms() + ANSWER_MS;
    return call->fd >= 0 || error_set(error, "%s", call->cause.text);
}

static bool await_socket(struct call *call, short events)
{
    int64_t left_ms = call->give_up_at_ms - clock_steady_ms();
    struct pollfd watched = {call->fd, .events = events};
    return (left_ms > 0 && TEMP_FAILURE_RETRY(poll(&watched, 1, (int)left_ms)) > 0) ||
           error_set(&call->cause, "no answer within %s", units_span(ANSWER_MS).text);
}

static int transferred(struct call *call, ssize_t length)
{
    if (length >= 0)
        return (int)length;
    error_errno(&call->cause, "the connection broke");
    return MBEDTLS_ERR_SSL_INTERNAL_ERROR;
}

static int bio_read(void *context, unsigned char *bytes, size_t wanted)
{
    struct call *call = context;
    return await_socket(call, POLLIN) ? transferred(call, recv(call->fd, bytes, wanted, 0))
                                      : MBEDTLS_ERR_SSL_TIMEOUT;
}

static int bio_write(void *context, const unsigned char *bytes, size_t length)
{
    struct call *call = context;
    return await_socket(call, POLLOUT)
               ? transferred(call, send(call->fd, bytes, length, MSG_NOSIGNAL))
               : MBEDTLS_ERR_SSL_TIMEOUT;
}

static bool explain(const struct call *call, int code, struct error *error)
{
    if (call->verification.fault > FAULT_NONE)
        return error_set(error, "its %s", call->verification.cause.text);
    if (call->cause.text[0])
        return error_set(error, "%s", call->cause.text);
    return error_set(error, "TLS failed (%s)", mbed_explain(code).text);
}

static bool shake_hands(struct call *call, const char *host, struct trust *trust,
                        struct error *error)
{
    int code = mbed_configure(&call->config, false);
    mbedtls_ssl_conf_authmode(&call->config,
                              trust ? MBEDTLS_SSL_VERIFY_REQUIRED : MBEDTLS_SSL_VERIFY_NONE);
    if (trust) {
        call->verification = (struct verification){trust, TLS_SERVER, .host = host};
        mbedtls_ssl_conf_ca_chain(&call->config, &trust->bundle, NULL);
        mbedtls_ssl_conf_cert_profile(&call->config, mbed_profile());
        mbedtls_ssl_conf_verify(&call->config, trust_verify, &call->verification);
    }
    if (!code)
        code = mbedtls_ssl_setup(&call->ssl, &call->config);
    /* Only for SNI, which takes no addresses: trust_verify() checks the name. */
    struct in6_addr address;
    if (!code)
        code = mbedtls_ssl_set_hostname(&call->ssl, address_parse(host, &address) ? NULL : host);
    mbedtls_ssl_set_bio(&call->ssl, call, bio_write, bio_read, NULL);
    if (!code)
        code = mbedtls_ssl_handshake(&call->ssl);
    return (!code && (!trust || call->verification.fault == FAULT_NONE)) ||
           explain(call, code, error);
}

static bool send_all(struct call *call, const struct buffer *bytes, struct error *error)
{
    for (size_t done = 0; done < bytes->length;) {
        int taken = mbedtls_ssl_write(&call->ssl, der_of(bytes).bytes + done, bytes->length - done);
        if (taken <= 0)
            return explain(call, taken, error);
        done += (size_t)taken;
    }
    return true;
}

static bool receive_all(struct call *call, struct buffer *bytes, struct error *error)
{
    while (bytes->length <= RESPONSE_MAX) {
        unsigned char piece[READ_SIZE];
        int got = mbedtls_ssl_read(&call->ssl, piece, sizeof piece);
        if (got > 0)
            buffer_add(bytes, piece, (size_t)got);
        else if (!got || got == MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY)
            return true;
        else if (got != MBEDTLS_ERR_SSL_WANT_READ && !mbed_is_ticket(got))
            return explain(call, got, error);
    }
    return error_set(error, "it sent more than %zu MiB", RESPONSE_MAX >> 20);
}

bool https_request(const struct https_server *server, struct trust *trust, const char *path,
                   const struct buffer *body, struct http_response *response, struct error *error)
{
    struct hostname_text authority = hostname_format(&server->name);
    struct call call = {.fd = -1};
    struct buffer request = {0}, received = {0};
    *response = (struct http_response){0};
    mbedtls_ssl_config_init(&call.config);
    mbedtls_ssl_init(&call.ssl);
    http_format(&request, authority.text, path, body);
    bool ok =
        connect_to(&call, server, error) && shake_hands(&call, server->name.host, trust, error) &&
        send_all(&call, &request, error) && receive_all(&call, &received, error) &&
        (http_parse(response, &received, error) || error_set(error, "it sent %s", error->text));
    mbedtls_ssl_free(&call.ssl);
    mbedtls_ssl_config_free(&call.config);
    if (call.fd >= 0)
        close(call.fd);
    buffer_free(&request);
    buffer_free(&received);
    return ok || error_set(error, "%s: %s", authority.text, error->text);
}
