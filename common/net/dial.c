#include "common/net/dial.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/address.h"
#include "common/base/clock.h"
#include "common/net/http_connect.h"
#include "common/net/socks.h"

/* How long an address has before the next is tried beside it (RFC 8305). */
#define HEAD_START_MS 250

/* A node that vanishes during a long, silent run is noticed within a minute. */
#define KEEPALIVE_IDLE_S 30
#define KEEPALIVE_INTERVAL_S 10
#define KEEPALIVE_PROBES 3

struct attempt {
    struct dial *dial;
    struct event *event; /* NULL when this place is free */
    const union socket_address *address;
    int64_t began_ms;
};

struct dial {
    struct dial_setup setup;
    enum connection_step step;
    struct lookup *lookup;
    struct addresses addresses;
    size_t tried;
    struct attempt attempts[DIAL_SOCKETS];
    struct event *next_timer;
    struct buffer failures;
    struct in6_addr reached;
    struct socks socks;
    struct http_connect http;
};

static void try_next(struct dial *dial);

/* The first hop, which is the proxy if there is one. */
static const char *hop_host(const struct dial *dial)
{
    return dial->setup.proxy ? dial->setup.proxy->host : dial->setup.host;
}

static int hop_port(const struct dial *dial)
{
    return dial->setup.proxy ? dial->setup.proxy->port : dial->setup.port;
}

/* Messages name no address of the host unless it has several, so that a report can fold them. */
static const char *hop_title(const struct dial *dial)
{
    return dial->setup.proxy ? "the proxy" : dial->setup.title;
}

static void add_address(struct buffer *out, const union socket_address *address)
{
    struct in6_addr plain = address_of(&address->any);
    buffer_printf(out, "%s%s", out->length ? ", " : "", address_format(&plain).text);
}

static void report_step(struct dial *dial, const char *detail)
{
    if (dial->setup.on_step)
        dial->setup.on_step(dial->setup.context, dial->step, detail);
}

static void fail(struct dial *dial, const struct error *error)
{
    dial->setup.on_done(dial->setup.context, -1, error->text);
}

/* Gives up the place and returns its socket. */
static int attempt_release(struct attempt *attempt)
{
    int fd = event_get_fd(attempt->event);
    event_free(attempt->event);
    attempt->event = NULL;
    return fd;
}

static void close_attempts(struct dial *dial)
{
    for (size_t at = 0; at < DIAL_SOCKETS; at++)
        if (dial->attempts[at].event)
            close(attempt_release(&dial->attempts[at]));
}

static void note_failure(struct dial *dial, const union socket_address *address, int cause)
{
    if (dial->addresses.count > 1) {
        add_address(&dial->failures, address);
        buffer_add_text(&dial->failures, ": ");
    }
    buffer_add_text(&dial->failures, strerror(cause));
}

/* These messages are far smaller than any socket's buffer, so a short write is a failure. */
static bool tell_proxy(int fd, struct buffer *out, struct error *error)
{
    bool ok =
        !out->length || send(fd, out->data, out->length, MSG_NOSIGNAL) == (ssize_t)out->length;
    if (!ok)
        error_errno(error, "dropped the connection");
    buffer_free(out);
    return ok;
}

static bool speaks_http(const struct dial *dial)
{
    return dial->setup.proxy->kind == PROXY_HTTP;
}

static size_t wanted_from_proxy(const struct dial *dial)
{
    return speaks_http(dial) ? http_connect_wanted(&dial->http) : socks_wanted(&dial->socks);
}

static bool hear_proxy(struct dial *dial, int fd, struct error *error)
{
    while (wanted_from_proxy(dial)) {
        char bytes[SOCKS_REPLY_MAX];
        ssize_t got = recv(fd, bytes, wanted_from_proxy(dial), 0);
        if (got < 0)
            return errno == EAGAIN || errno == EINTR ||
                   error_errno(error, "dropped the connection");
        if (got == 0 && dial->socks.state == SOCKS_CONNECTING)
            return error_set(error, "closed the connection: it may not reach %s",
                             dial->setup.title);
        if (got == 0)
            return error_set(error, "closed the connection");
        struct buffer out = {0};
        bool ok = speaks_http(dial) ? http_connect_take(&dial->http, bytes[0], error)
                                    : socks_take(&dial->socks, bytes, (size_t)got, &out, error);
        if (!ok || !tell_proxy(fd, &out, error))
            return false;
    }
    return true;
}

static void fail_at_proxy(struct dial *dial, struct error *error)
{
    error_set(error, "the proxy %s port %d %s", hop_host(dial), hop_port(dial), error->text);
    fail(dial, error);
}

static void on_proxy_readable(evutil_socket_t fd, short what UNUSED, void *context)
{
    struct dial *dial = context;
    struct error error;
    if (!hear_proxy(dial, fd, &error)) {
        fail_at_proxy(dial, &error);
    } else if (!wanted_from_proxy(dial)) {
        report_step(dial, speaks_http(dial) ? "HTTP CONNECT" : "SOCKS5");
        dial->setup.on_done(dial->setup.context, attempt_release(&dial->attempts[0]), NULL);
    }
}

static void greet_proxy(struct dial *dial, int fd)
{
    dial->step = STEP_PROXY;
    dial->attempts[0].event =
        event_new(dial->setup.base, fd, EV_READ | EV_PERSIST, on_proxy_readable, dial);
    event_add(dial->attempts[0].event, NULL);
    struct buffer out = {0};
    struct error error;
    const struct dial_setup *setup = &dial->setup;
    if (speaks_http(dial))
        http_connect_begin(&dial->http, setup->proxy, setup->host, setup->port, setup->title, &out);
    else
        socks_begin(&dial->socks, setup->proxy, setup->host, setup->port, setup->title, &out);
    if (!tell_proxy(fd, &out, &error))
        fail_at_proxy(dial, &error);
}

static void keep_alive(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_S}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_INTERVAL_S}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEPALIVE_PROBES}, sizeof(int));
}

static void report_connection(struct dial *dial, const union socket_address *address)
{
    struct buffer detail = {0};
    add_address(&detail, address);
    buffer_printf(&detail, " port %d", hop_port(dial));
    if (dial->failures.length)
        buffer_printf(&detail, " (after %s)", dial->failures.data);
    report_step(dial, detail.data);
    buffer_free(&detail);
}

static void on_connect(evutil_socket_t fd, short what UNUSED, void *context)
{
    struct attempt *attempt = context;
    struct dial *dial = attempt->dial;
    int cause = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    attempt_release(attempt);
    /* After these two the connection had been made: whoever uses it finds it dropped. */
    if (cause && cause != ECONNRESET && cause != EPIPE) {
        close(fd);
        note_failure(dial, attempt->address, cause);
        try_next(dial);
        return;
    }
    close_attempts(dial);
    event_del(dial->next_timer);
    dial->reached = address_of(&attempt->address->any);
    keep_alive(fd);
    if (dial->setup.on_step)
        report_connection(dial, attempt->address);
    if (dial->setup.proxy)
        greet_proxy(dial, fd);
    else
        dial->setup.on_done(dial->setup.context, fd, NULL);
}

static bool attempt_begin(struct dial *dial, struct attempt *attempt)
{
    size_t index = (dial->setup.skip + dial->tried++) % dial->addresses.count;
    union socket_address *address = &dial->addresses.items[index];
    bool ipv4 = address->any.sa_family == AF_INET;
    *(ipv4 ? &address->ipv4.sin_port : &address->ipv6.sin6_port) = htons((uint16_t)hop_port(dial));
    socklen_t size = ipv4 ? sizeof address->ipv4 : sizeof address->ipv6;
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, &address->any, size) != 0 && errno != EINPROGRESS)) {
        note_failure(dial, address, errno);
        if (fd >= 0)
            close(fd);
        return false;
    }
    *attempt =
        (struct attempt){dial, event_new(dial->setup.base, fd, EV_WRITE, on_connect, attempt),
                         address, clock_steady_ms()};
    event_add(attempt->event, NULL);
    return true;
}

/* A free place, or else the one that has waited longest. */
static struct attempt *next_place(struct dial *dial)
{
    struct attempt *place = &dial->attempts[0];
    for (struct attempt *other = place + 1; other < dial->attempts + DIAL_SOCKETS; other++)
        if (place->event && (!other->event || other->began_ms < place->began_ms))
            place = other;
    return place;
}

static void try_next(struct dial *dial)
{
    struct attempt *place = next_place(dial);
    if (place->event && dial->tried < dial->addresses.count) {
        note_failure(dial, place->address, ETIMEDOUT);
        close(attempt_release(place));
    }
    while (dial->tried < dial->addresses.count && !attempt_begin(dial, place))
        continue;
    if (dial->tried < dial->addresses.count) {
        /* An address loses its place only after its fair share of the time. */
        int64_t wait_ms = dial->setup.timeout_ms / (int64_t)dial->addresses.count;
        if (!next_place(dial)->event && wait_ms > HEAD_START_MS)
            wait_ms = HEAD_START_MS;
        struct timeval wait = clock_timeval(wait_ms);
        event_add(dial->next_timer, &wait);
        return;
    }
    event_del(dial->next_timer);
    for (size_t at = 0; at < DIAL_SOCKETS; at++)
        if (dial->attempts[at].event)
            return;
    struct error error;
    error_set(&error, "cannot connect to %s: %s", hop_title(dial), dial->failures.data);
    fail(dial, &error);
}

static void on_next_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    try_next(context);
}

static void report_addresses(struct dial *dial)
{
    struct buffer detail = {0};
    for (size_t at = 0; at < dial->addresses.count; at++)
        add_address(&detail, &dial->addresses.items[at]);
    report_step(dial, detail.data);
    buffer_free(&detail);
}

static void on_lookup(void *context, const struct addresses *found, const char *cause)
{
    struct dial *dial = context;
    dial->lookup = NULL;
    if (!found) {
        struct error error;
        error_set(&error, "cannot look up %s's name: %s", hop_title(dial), cause);
        fail(dial, &error);
        return;
    }
    dial->addresses = *found;
    if (dial->setup.on_step)
        report_addresses(dial);
    dial->step = STEP_CONNECT;
    try_next(dial);
}

struct dial *dial_new(const struct dial_setup *setup)
{
    struct dial *dial = xcalloc(1, sizeof *dial);
    dial->setup = *setup;
    dial->next_timer = evtimer_new(setup->base, on_next_timer, dial);
    return dial;
}

void dial_start(struct dial *dial)
{
    struct addresses found;
    struct error error;
    if (lookup_numeric(hop_host(dial), &found)) {
        on_lookup(dial, &found, NULL);
        return;
    }
    const struct name_service *names = &dial->setup.names;
    dial->lookup = names->start(names->self, hop_host(dial), on_lookup, dial, &error);
    if (!dial->lookup)
        on_lookup(dial, NULL, error.text);
}

struct address_text dial_address(const struct dial *dial)
{
    return address_format(&dial->reached);
}

enum connection_step dial_step(const struct dial *dial)
{
    return dial->step;
}

void dial_describe(const struct dial *dial, struct error *text)
{
    if (dial->step == STEP_LOOKUP)
        error_set(text, "looking up %s's name", hop_title(dial));
    else if (dial->step == STEP_PROXY)
        error_set(text, "waiting for the proxy to reach %s", dial->setup.title);
    else
        error_set(text, "connecting to %s", hop_title(dial));
    if (dial->step == STEP_CONNECT && dial->failures.length)
        error_set(text, "%s (%s)", text->text, dial->failures.data);
}

void dial_free(struct dial *dial)
{
    if (!dial)
        return;
    if (dial->lookup)
        dial->setup.names.cancel(dial->lookup);
    close_attempts(dial);
    event_free(dial->next_timer);
    buffer_free(&dial->failures);
    free(dial);
}
