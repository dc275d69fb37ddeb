#include "common/broker/client.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/config/broker_settings.h"
#include "common/net/dial.h"
#include "common/protocol/jobid.h"
#include "common/protocol/wire.h"
#include "common/tls/stream.h"

#define TITLE "the broker"
#define ERROR_SHOWN_MAX 200
#define PING_PATIENCE_MS (10 * SECOND_MS)
/* Without `headers` and `no_responders` a server says nothing of a message that reached nobody. */
#define LOGIN                                                                                      \
    "CONNECT {\"name\":\"rouse\",\"protocol\":0,\"verbose\":false,\"pedantic\":false,"             \
    "\"tls_required\":true,\"headers\":true,\"no_responders\":true}\r\n"

enum state {
    STATE_DOWN,
    STATE_STARTING, /* the timer begins the next attempt */
    STATE_DIALLING,
    STATE_GREETING, /* INFO comes before TLS */
    STATE_HANDSHAKING,
    STATE_LOGGING_IN,
    STATE_CONNECTED,
    STATE_CLOGGED, /* the backlog passed its limit, and the timer ends the connection */
};

struct broker_client {
    struct broker_client_setup setup;
    struct proxy proxy;
    enum state state;
    struct event *timer;
    size_t server;
    size_t servers_left; /* to try after this one */
    char *host;
    int port;
    struct address_text address;
    /* Of the failure that got furthest since broker_connect(). */
    enum connection_step failed_step;
    size_t failed_server;
    char *failure;

    struct dial *dial;
    struct event *greeting; /* has the socket until TLS begins */
    struct tls_stream *stream;
    struct nats_reader reader;
    size_t pings;    /* not answered yet */
    bool is_overdue; /* it has been quiet, and was pinged for that */
};

static void set_timer(struct broker_client *client, int64_t span_ms)
{
    struct timeval span = clock_timeval(span_ms);
    evtimer_add(client->timer, &span);
}

static void report_step(void *context, enum connection_step step, const char *detail)
{
    const struct broker_client *client = context;
    if (client->setup.handler->on_step)
        client->setup.handler->on_step(client->setup.context, step, detail);
}

/* Returns the socket. */
static int end_greeting(struct broker_client *client)
{
    int fd = event_get_fd(client->greeting);
    event_free(client->greeting);
    client->greeting = NULL;
    return fd;
}

static void hang_up(struct broker_client *client)
{
    evtimer_del(client->timer);
    dial_free(client->dial);
    if (client->greeting)
        close(end_greeting(client));
    tls_stream_free(client->stream);
    nats_reader_free(&client->reader);
    free(client->host);
    client->host = NULL;
    client->dial = NULL;
    client->stream = NULL;
    client->pings = 0;
    client->is_overdue = false;
}

/* `cause` may belong to what is freed here. */
static void fail(struct broker_client *client, enum connection_step step, const char *cause)
{
    /* The same failures give the same cause, whichever server was tried first. */
    if (!client->failure || step > client->failed_step ||
        (step == client->failed_step && client->server < client->failed_server)) {
        client->failed_server = client->server;
        free(client->failure);
        client->failure = xasprintf("%s: %s", client->setup.urls->items[client->server], cause);
        client->failed_step = step;
    }
    hang_up(client);
    if (client->servers_left) {
        client->servers_left--;
        client->server = (client->server + 1) % client->setup.urls->count;
        client->state = STATE_STARTING;
        set_timer(client, 0);
        return;
    }
    char *failure = client->failure;
    client->failure = NULL;
    client->state = STATE_DOWN;
    client->setup.handler->on_down(client->setup.context, client->failed_step, failure);
    free(failure);
}

static void send_bytes(struct broker_client *client, const char *bytes, size_t length)
{
    if (client->state != STATE_LOGGING_IN && client->state != STATE_CONNECTED)
        return;
    tls_stream_send(client->stream, bytes, length);
    if (tls_stream_pending(client->stream) <= BROKER_BACKLOG_MAX)
        return;
    client->state = STATE_CLOGGED;
    set_timer(client, 0);
}

/* Frees `text`. */
static void send_text(struct broker_client *client, char *text)
{
    send_bytes(client, text, strlen(text));
    free(text);
}

void broker_subscribe(struct broker_client *client, const char *subject, uint64_t id)
{
    send_text(client, xasprintf("SUB %s %" PRIx64 "\r\n", subject, id));
}

void broker_unsubscribe(struct broker_client *client, uint64_t id)
{
    send_text(client, xasprintf("UNSUB %" PRIx64 "\r\n", id));
}

void broker_publish(struct broker_client *client, const char *subject, const char *reply_to,
                    const char *bytes, size_t length)
{
    send_text(client, xasprintf("PUB %s %s%s%zu\r\n", subject, reply_to ? reply_to : "",
                                reply_to ? " " : "", length));
    send_bytes(client, bytes, length);
    send_bytes(client, "\r\n", 2);
}

void broker_ping(struct broker_client *client)
{
    client->pings += client->stream != NULL;
    send_text(client, xstrdup("PING\r\n"));
}

static void take_pong(struct broker_client *client)
{
    const struct broker_handler *handler = client->setup.handler;
    if (!client->pings || --client->pings)
        return;
    if (client->state == STATE_CONNECTED) {
        if (handler->on_pong)
            handler->on_pong(client->setup.context);
        return;
    }
    client->state = STATE_CONNECTED;
    client->servers_left = 0;
    free(client->failure);
    client->failure = NULL;
    set_timer(client, client->setup.quiet_ms);
    report_step(client, STEP_BROKER_LOGIN, "it accepted your certificate");
    handler->on_connected(client->setup.context);
}

/* A server stays connected after a refused subject, but this client would be of no use. */
static void take_error(struct broker_client *client, const struct nats_event *event)
{
    struct buffer cause = {0};
    buffer_add_text(&cause, TITLE " says ");
    text_escape(&cause, event->bytes,
                event->length < ERROR_SHOWN_MAX ? event->length : ERROR_SHOWN_MAX, "");
    fail(client, STEP_BROKER_LOGIN, cause.data);
    buffer_free(&cause);
}

static void take_event(struct broker_client *client, const struct nats_event *event)
{
    if (event->verb == NATS_PING)
        send_text(client, xstrdup("PONG\r\n"));
    else if (event->verb == NATS_PONG)
        take_pong(client);
    else if (event->verb == NATS_ERROR)
        take_error(client, event);
    else if (event->verb == NATS_MESSAGE || event->verb == NATS_NOBODY)
        client->setup.handler->on_message(client->setup.context, event);
}

static void on_bytes(void *context, const char *bytes, size_t length)
{
    struct broker_client *client = context;
    struct nats_event event;
    struct error error;
    if (client->state == STATE_CLOGGED)
        return;
    if (client->state == STATE_CONNECTED) {
        client->is_overdue = false;
        set_timer(client, client->setup.quiet_ms);
    }
    nats_feed(&client->reader, bytes, length);
    while (client->state == STATE_LOGGING_IN || client->state == STATE_CONNECTED) {
        enum nats_status status = nats_next(&client->reader, &event, &error);
        if (status == NATS_PARTIAL)
            return;
        if (status == NATS_WHOLE) {
            take_event(client, &event);
        } else {
            error_set(&error, TITLE " sent %s", error.text);
            fail(client, STEP_BROKER_GREETING, error.text);
        }
    }
}

static void on_open(void *context)
{
    struct broker_client *client = context;
    const struct tls_identity *peer = tls_stream_peer(client->stream);
    struct error text;
    error_set(&text, "%s, issued by %s; %s", peer->name, peer->issuer,
              tls_stream_version(client->stream));
    report_step(client, STEP_BROKER_CERTIFICATE, text.text);
    client->state = STATE_LOGGING_IN;
    send_text(client, xstrdup(LOGIN));
    client->setup.handler->on_login(client->setup.context);
    broker_ping(client);
}

static void on_drained(void *context)
{
    const struct broker_client *client = context;
    if (client->state == STATE_CONNECTED)
        client->setup.handler->on_drained(client->setup.context);
}

static void on_end(void *context, enum tls_end end, const char *cause)
{
    struct broker_client *client = context;
    struct error text;
    if (end == TLS_END_REFUSED) {
        fail(client, STEP_BROKER_CERTIFICATE, cause);
    } else if (end == TLS_END_REJECTED) {
        fail(client, STEP_BROKER_LOGIN, cause);
    } else if (client->state == STATE_LOGGING_IN) {
        /* This is all that a server does about a key that is not among its pinned_certs. */
        error_set(&text, TITLE " hung up after the handshake, as it does for a certificate that "
                               "its configuration does not list");
        fail(client, STEP_BROKER_LOGIN, text.text);
    } else {
        fail(client, STEP_BROKER_GREETING, cause);
    }
}

static void begin_handshake(struct broker_client *client)
{
    static const struct tls_stream_handler handler = {
        .on_open = on_open, .on_bytes = on_bytes, .on_drained = on_drained, .on_end = on_end};
    nats_reader_free(&client->reader);
    client->state = STATE_HANDSHAKING;
    client->stream = tls_stream_new(&(struct tls_stream_setup){
        .base = client->setup.base,
        .endpoint = client->setup.endpoint,
        .fd = end_greeting(client),
        .handler = &handler,
        .context = client,
        .name = client->host,
        .peer_title = TITLE,
    });
}

/* Anyone on the way can have written it, so it only ever makes an error clearer. */
static bool check_info(struct broker_client *client, const struct nats_event *event,
                       struct error *error)
{
    json_t *info = event->verb == NATS_INFO ? wire_parse(event->bytes, event->length, error) : NULL;
    if (!info)
        return error_set(error, "what answers there is not a NATS server");
    bool ok = wire_flag(info, "tls_required") || wire_flag(info, "tls_available") ||
              error_set(error, TITLE " does not offer TLS");
    const char *version = wire_text(info, "version");
    if (ok) {
        error_set(error, "NATS %.20s", version ? version : "");
        report_step(client, STEP_BROKER_GREETING, error->text);
    }
    json_decref(info);
    return ok;
}

static void on_greeting(evutil_socket_t fd, UNUSED short what, void *context)
{
    struct broker_client *client = context;
    struct nats_event event;
    struct error error;
    char bytes[1024];
    ssize_t got = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got <= 0) {
        fail(client, STEP_BROKER_GREETING, "the connection was closed before any greeting");
        return;
    }
    nats_feed(&client->reader, bytes, (size_t)got);
    enum nats_status status = nats_next(&client->reader, &event, &error);
    if (status == NATS_PARTIAL)
        return;
    if (status == NATS_BROKEN)
        event.verb = NATS_ERROR;
    if (check_info(client, &event, &error))
        begin_handshake(client);
    else
        fail(client, STEP_BROKER_GREETING, error.text);
}

static void on_dialled(void *context, int fd, const char *cause)
{
    struct broker_client *client = context;
    if (fd < 0) {
        fail(client, dial_step(client->dial), cause);
        return;
    }
    client->address = dial_address(client->dial);
    dial_free(client->dial);
    client->dial = NULL;
    client->state = STATE_GREETING;
    client->greeting = event_new(client->setup.base, fd, EV_READ | EV_PERSIST, on_greeting, client);
    event_add(client->greeting, NULL);
}

static void dial_out(struct broker_client *client)
{
    const struct broker_client_setup *setup = &client->setup;
    struct error unused;
    broker_url_parse(setup->urls->items[client->server], &client->host, &client->port, &unused);
    client->state = STATE_DIALLING;
    set_timer(client, setup->timeout_ms);
    client->dial = dial_new(&(struct dial_setup){
        .base = setup->base,
        .names = setup->names,
        .title = TITLE,
        .host = client->host,
        .port = client->port,
        .proxy = setup->proxy ? &client->proxy : NULL,
        .timeout_ms = setup->timeout_ms,
        /* Several servers may share a name. */
        .skip = jobid_random() % ADDRESSES_MAX,
        .on_step = setup->handler->on_step ? report_step : NULL,
        .on_done = on_dialled,
        .context = client,
    });
    dial_start(client->dial);
}

static void time_out(struct broker_client *client)
{
    struct error text = {"waiting for " TITLE};
    if (client->dial)
        dial_describe(client->dial, &text);
    error_set(&text, "timed out after %s %s", units_span(client->setup.timeout_ms).text, text.text);
    fail(client, client->dial ? dial_step(client->dial) : STEP_BROKER_GREETING, text.text);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct broker_client *client = context;
    if (client->state == STATE_STARTING) {
        dial_out(client);
    } else if (client->state == STATE_CLOGGED) {
        fail(client, STEP_BROKER_GREETING, TITLE " has stopped reading");
    } else if (client->state == STATE_CONNECTED && !client->is_overdue) {
        client->is_overdue = true;
        set_timer(client, PING_PATIENCE_MS);
        broker_ping(client);
    } else if (client->state == STATE_CONNECTED) {
        fail(client, STEP_BROKER_GREETING, TITLE " has stopped answering");
    } else {
        time_out(client);
    }
}

void broker_connect(struct broker_client *client)
{
    if (client->state != STATE_DOWN)
        return;
    client->server = jobid_random() % client->setup.urls->count;
    client->servers_left = client->setup.urls->count - 1;
    client->state = STATE_STARTING;
    set_timer(client, 0);
}

bool broker_is_connected(const struct broker_client *client)
{
    return client->state == STATE_CONNECTED;
}

size_t broker_server(const struct broker_client *client)
{
    return client->server;
}

const char *broker_address(const struct broker_client *client)
{
    return client->address.text;
}

bool broker_is_backed_up(const struct broker_client *client)
{
    return client->stream && tls_stream_pending(client->stream) > BROKER_BACKLOG_FULL;
}

struct broker_client *broker_client_new(const struct broker_client_setup *setup)
{
    struct broker_client *client = xcalloc(1, sizeof *client);
    struct error unused;
    client->setup = *setup;
    client->timer = evtimer_new(setup->base, on_timer, client);
    if (setup->proxy)
        proxy_parse(setup->proxy, &client->proxy, &unused);
    return client;
}

void broker_client_free(struct broker_client *client)
{
    if (!client)
        return;
    /* So that nodes hear at once that their callers have left. */
    if (client->state == STATE_CONNECTED)
        tls_stream_flush(client->stream);
    hang_up(client);
    event_free(client->timer);
    proxy_free(&client->proxy);
    free(client->failure);
    free(client);
}
