/*
 * One connection, from the queue through dialling and the handshake to its end. Whether the request
 * may have left is decided here, and errs towards yes.
 */
#include <assert.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/base/units.h"
#include "common/net/dial.h"
#include "common/protocol/wire.h"
#include "trigger/net/brokered.h"
#include "trigger/net/pool.h"
#include "trigger/net/resolver.h"
#include "trigger/net/session_cache.h"
#include "trigger/net/workers.h"
#include "trigger/targets/host.h"

/* Before the event loop gets a turn, even when each of them fails at once. */
#define ADMIT_AT_ONCE 64

/* A node that is replacing its front drops the handshakes under way, and is back at once. */
static const int64_t retry_after_ms[] = {20, 200, 200, 500, 1000};
/* A broker may lose messages as well, so a stream gets them all, and a direct connection these. */
#define DIRECT_RETRIES 2

enum connection_state {
    CONNECTION_WAITING,
    CONNECTION_DIALLING,
    CONNECTION_HANDSHAKING,
    CONNECTION_BACKING_OFF, /* before a retry */
    CONNECTION_GREETING,    /* within on_connected */
    CONNECTION_OPEN,
    CONNECTION_ABANDONED, /* closed within on_connected */
};

/* How the throttle counts a connection. */
enum throttle_place {
    PLACE_OUTSIDE,
    PLACE_DIALLING,
    PLACE_SILENT,
    PLACE_SHAKING,
};

struct connection {
    TAILQ_ENTRY(connection) siblings;
    struct connections *list; /* the one of the pool's that it is on */
    struct net *net;
    const struct connection_handler *handler;
    void *context;
    enum connection_state state;

    char *address;
    char *certname;
    int port;
    bool is_brokered;
    uint64_t instance; /* the only one that will do, or 0 */
    struct proxy proxy;
    char *problem; /* with the inventory's values or the proxy's URL: it cannot be tried */
    char *node;    /* what a session is bound to */
    struct buffer request;
    struct buffer session;
    bool searched; /* for a session */

    enum lane lane;
    enum throttle_place place;
    bool keeps_its_turn; /* it is never sent back to wait, and so gets no extra room to dial */
    size_t retries;
    bool cut_off;
    int revision;
    struct event *deadline;
    struct event *timer; /* for the throttle's patience, or the pause before a retry */

    struct dial *dial;
    struct brokered_stream *stream;
    char *stream_fault; /* why it ended, which its socket cannot tell */
    struct link *link;
    struct remote *remote;
};

static void set_timer(struct event *timer, int64_t span_ms)
{
    struct timeval span = clock_timeval(span_ms);
    evtimer_add(timer, &span);
}

static void move_to(struct connection *connection, struct connections *list)
{
    if (connection->list)
        TAILQ_REMOVE(connection->list, connection, siblings);
    connection->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, connection, siblings);
}

static struct connection *next_waiting(const struct net *net)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
    return TAILQ_FIRST(TAILQ_EMPTY(&net->urgent) ? &net->waiting : &net->urgent);
}

static void admit_soon(struct net *net)
{
    if (next_waiting(net) && !evtimer_pending(net->admit, NULL))
        set_timer(net->admit, 0);
}

static void count_as(struct connection *connection, enum throttle_place place)
{
    struct throttle *throttle = &connection->net->throttle;
    enum throttle_place old = connection->place;
    throttle->inside[connection->lane] -= old == PLACE_DIALLING || old == PLACE_SHAKING;
    throttle->inside[connection->lane] += place == PLACE_DIALLING || place == PLACE_SHAKING;
    throttle->shaking[connection->lane] -= old == PLACE_SHAKING;
    throttle->shaking[connection->lane] += place == PLACE_SHAKING;
    throttle->silent -= old == PLACE_SILENT;
    throttle->silent += place == PLACE_SILENT;
    connection->place = place;
    if (place == PLACE_DIALLING)
        set_timer(connection->timer, THROTTLE_DIAL_PATIENCE_MS);
    else if (place == PLACE_SHAKING)
        set_timer(connection->timer, THROTTLE_HANDSHAKE_PATIENCE_MS);
    else
        admit_soon(connection->net);
}

static void leave_throttle(struct connection *connection)
{
    if (connection->place == PLACE_OUTSIDE)
        return;
    count_as(connection, PLACE_OUTSIDE);
    evtimer_del(connection->timer);
}

static void drop_session(struct connection *connection)
{
    if (connection->session.length)
        explicit_bzero(connection->session.data, connection->session.length);
    buffer_free(&connection->session);
}

static void hang_up(struct connection *connection)
{
    leave_throttle(connection);
    dial_free(connection->dial);
    if (connection->link)
        link_free(connection->link);
    if (connection->remote)
        remote_free(connection->remote);
    brokered_close(connection->stream); /* after the link, whose last bytes it sends */
    connection->stream = NULL;
    connection->dial = NULL;
    connection->link = NULL;
    connection->remote = NULL;
}

static void connection_free(struct connection *connection)
{
    hang_up(connection);
    move_to(connection, NULL);
    admit_soon(connection->net);
    event_free(connection->deadline);
    event_free(connection->timer);
    drop_session(connection);
    buffer_free(&connection->request);
    proxy_free(&connection->proxy);
    free(connection->problem);
    free(connection->stream_fault);
    free(connection->address);
    free(connection->certname);
    free(connection->node);
    free(connection);
}

void connection_close(struct connection *connection)
{
    if (connection->state == CONNECTION_GREETING)
        connection->state = CONNECTION_ABANDONED;
    else
        connection_free(connection);
}

/* `cause` may belong to the connection. */
static void finish(struct connection *connection, enum connection_end kind,
                   enum connection_step step, const char *cause)
{
    struct buffer message = {0};
    text_escape(&message, cause, strlen(cause), "");
    bool left = kind != CONNECTION_UNREACHABLE && kind != CONNECTION_UNTRUSTED;
    bool cut_off = connection->cut_off;
    const struct connection_handler *handler = connection->handler;
    void *context = connection->context;
    connection_free(connection);
    handler->on_closed(
        context, &(struct connection_closed){kind, step, left, cut_off, buffer_text(&message)});
    buffer_free(&message);
}

static void on_step(void *context, enum connection_step step, const char *detail)
{
    struct connection *connection = context;
    if (connection->handler->on_step)
        connection->handler->on_step(connection->context, step, detail);
}

static void transmit(struct connection *connection, const char *bytes, size_t length)
{
    if (connection->remote)
        remote_send(connection->remote, bytes, length);
    else
        link_send(connection->link, bytes, length);
}

void connection_send(struct connection *connection, const char *lines, size_t length)
{
    assert(connection->state == CONNECTION_GREETING || connection->state == CONNECTION_OPEN);
    if (connection->state == CONNECTION_GREETING)
        buffer_add(&connection->request, lines, length);
    else
        transmit(connection, lines, length);
}

int connection_revision(const struct connection *connection)
{
    return connection->revision;
}

static void on_open(struct connection *connection, int64_t traits, const char *description)
{
    bool resumed = traits & LINK_RESUMED;
    struct net *net = connection->net;
    net->throttle.resumed += resumed;
    net->throttle.declined += connection->session.length && !resumed;
    drop_session(connection);
    leave_throttle(connection);
    evtimer_del(connection->deadline);
    on_step(connection, STEP_NODE_CERTIFICATE, description);
    connection->revision = traits & LINK_HAS_ALPN ? WIRE_REVISION : WIRE_REVISION_FIRST;
    connection->state = CONNECTION_GREETING;
    if (connection->handler->on_connected)
        connection->handler->on_connected(connection->context);
    if (connection->state == CONNECTION_ABANDONED) {
        connection_free(connection);
        return;
    }
    connection->state = CONNECTION_OPEN;
    transmit(connection, connection->request.data, connection->request.length);
    buffer_free(&connection->request);
}

static const char *way_of(const struct connection *connection)
{
    if (connection->is_brokered)
        return " through the broker";
    return connection->proxy.host ? " through the proxy" : "";
}

static void on_broken_handshake(struct connection *connection, const char *cause)
{
    if (connection->retries ==
        (connection->is_brokered ? COUNT_OF(retry_after_ms) : DIRECT_RETRIES)) {
        struct error text;
        error_set(&text, "no TLS handshake%s in %zu tries: %s", way_of(connection),
                  connection->retries + 1, cause);
        connection->cut_off = true;
        finish(connection, CONNECTION_UNREACHABLE, STEP_HANDSHAKE, text.text);
        return;
    }
    hang_up(connection);
    drop_session(connection); /* in case that is what the node choked on */
    connection->lane = LANE_FULL;
    connection->state = CONNECTION_BACKING_OFF;
    set_timer(connection->timer, retry_after_ms[connection->retries++]);
}

static void on_end(struct connection *connection, enum link_end end, const char *cause)
{
    if (end == LINK_REFUSED || end == LINK_REJECTED) {
        if (connection->net->cache)
            session_cache_forget(connection->net->cache, connection->node);
        finish(connection, CONNECTION_UNTRUSTED,
               end == LINK_REFUSED ? STEP_NODE_CERTIFICATE : STEP_OWN_CERTIFICATE, cause);
    } else if (connection->state != CONNECTION_OPEN) {
        on_broken_handshake(connection, cause);
    } else if (end == LINK_UNUSED) {
        connection->cut_off = true;
        finish(connection, CONNECTION_UNREACHABLE, STEP_REPLY, cause);
    } else if (connection->stream_fault && end != LINK_OVERLONG) {
        finish(connection, CONNECTION_DROPPED, STEP_REPLY, connection->stream_fault);
    } else if (end == LINK_OVERLONG) {
        finish(connection, CONNECTION_MISBEHAVED, STEP_REPLY, cause);
    } else {
        finish(connection, end == LINK_CLOSED ? CONNECTION_CLEAN : CONNECTION_DROPPED, STEP_REPLY,
               cause);
    }
}

static void on_event(void *context, const struct message *event)
{
    struct connection *connection = context;
    struct net *net = connection->net;
    switch ((enum link_event)event->type) {
    case LINK_OPEN:
        on_open(connection, event->number, event->bytes);
        break;
    case LINK_SESSION:
        if (net->cache)
            session_cache_keep(net->cache, connection->node, event->bytes, event->length,
                               event->number);
        break;
    case LINK_LINE:
        connection->handler->on_line(connection->context, event->bytes, event->length);
        break;
    case LINK_DRAINED:
        if (connection->state == CONNECTION_OPEN && connection->handler->on_drained)
            connection->handler->on_drained(connection->context);
        break;
    case LINK_END:
        on_end(connection, (enum link_end)event->number, event->bytes);
        break;
    }
}

static void on_socket(void *context, int fd)
{
    struct connection *connection = context;
    struct net *net = connection->net;
    connection->state = CONNECTION_HANDSHAKING;
    count_as(connection, PLACE_SHAKING);
    struct link_setup setup = {fd,
                               connection->certname,
                               connection->session.data,
                               connection->session.length,
                               on_event,
                               connection};
    if (throttle_wants_worker(&net->throttle, connection->lane))
        connection->remote = remote_open(net->workers, &setup);
    if (!connection->remote)
        connection->link = link_open(net->base, net->endpoint, &setup);
}

static void note_round_trip(struct net *net, int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    net->round_trip_sum_us += info.tcpi_rtt;
    net->round_trip_count++;
}

static void on_dialled(void *context, int fd, const char *cause)
{
    struct connection *connection = context;
    if (fd < 0) {
        finish(connection, CONNECTION_UNREACHABLE, dial_step(connection->dial), cause);
        return;
    }
    dial_free(connection->dial);
    connection->dial = NULL;
    note_round_trip(connection->net, fd);
    if (connection->keeps_its_turn ||
        !throttle_is_overrun(&connection->net->throttle, connection->lane)) {
        on_socket(connection, fd);
        return;
    }
    /* Nothing was sent. Its connect timeout starts again with its next turn. */
    close(fd);
    leave_throttle(connection);
    evtimer_del(connection->deadline);
    connection->keeps_its_turn = true;
    connection->state = CONNECTION_WAITING;
    move_to(connection, &connection->net->waiting);
    admit_soon(connection->net);
}

/* Once the request may have left, the link alone says how the connection ended. */
static void on_stream_end(void *context, enum brokered_end end, enum connection_step step,
                          const char *cause)
{
    struct connection *connection = context;
    if (end == BROKERED_CLOSED)
        return;
    if (connection->state == CONNECTION_OPEN)
        connection->stream_fault = xstrdup(cause);
    else if (end == BROKERED_ABSENT)
        finish(connection, CONNECTION_UNREACHABLE, step, cause);
    else
        on_broken_handshake(connection, cause);
}

static void dial_out(struct connection *connection)
{
    connection->state = CONNECTION_DIALLING;
    count_as(connection, PLACE_DIALLING);
    if (connection->is_brokered) {
        static const struct brokered_handler handler = {on_step, on_socket, on_stream_end};
        connection->stream = brokered_open(connection->net->brokered, connection->certname,
                                           connection->instance, &handler, connection);
        return;
    }
    connection->dial = dial_new(&(struct dial_setup){
        .base = connection->net->base,
        .names = resolver_service(connection->net->resolver),
        .title = "the node",
        .host = connection->address,
        .port = connection->port,
        .proxy = connection->proxy.host ? &connection->proxy : NULL,
        .timeout_ms = connection->net->connect_timeout_ms,
        .skip = connection->retries,
        .on_step = connection->handler->on_step ? on_step : NULL,
        .on_done = on_dialled,
        .context = connection,
    });
    dial_start(connection->dial);
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct connection *connection = context;
    if (connection->state == CONNECTION_BACKING_OFF)
        dial_out(connection);
    else if (connection->dial)
        count_as(connection, PLACE_SILENT);
    else
        leave_throttle(connection);
}

/* What it is waiting for, to follow "timed out". */
static enum connection_step describe_wait(const struct connection *connection, struct error *text)
{
    if (connection->dial) {
        dial_describe(connection->dial, text);
        return dial_step(connection->dial);
    }
    if (connection->stream && connection->state == CONNECTION_DIALLING) {
        error_set(text, "connecting to the broker");
        return STEP_CONNECT;
    }
    if (connection->stream && (connection->instance || !brokered_instance(connection->stream))) {
        error_set(text, "waiting for %s on the broker",
                  connection->instance ? "the machine that got the request" : "the node");
        return STEP_BROKER_STREAM;
    }
    error_set(text, "in the TLS handshake%s", way_of(connection));
    return STEP_HANDSHAKE;
}

static void on_deadline(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct connection *connection = context;
    struct error text;
    enum connection_step step = describe_wait(connection, &text);
    error_set(&text, "timed out after %s %s", units_span(connection->net->connect_timeout_ms).text,
              text.text);
    finish(connection, CONNECTION_UNREACHABLE, step, text.text);
}

static enum lane choose_lane(struct connection *connection)
{
    if (connection->net->cache && !connection->searched)
        session_cache_find(connection->net->cache, connection->node, &connection->session);
    connection->searched = true;
    connection->lane = throttle_lane(&connection->net->throttle, connection->session.length);
    return connection->lane;
}

static void begin(struct connection *connection)
{
    move_to(connection, &connection->net->begun);
    connection->state = CONNECTION_DIALLING;
    set_timer(connection->deadline, connection->net->connect_timeout_ms);
    if (connection->problem)
        finish(connection, CONNECTION_UNREACHABLE, STEP_LOOKUP, connection->problem);
    else
        dial_out(connection);
}

void connections_admit(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct net *net = context;
    for (size_t turn = 0; turn < ADMIT_AT_ONCE; turn++) {
        struct connection *connection = next_waiting(net);
        if (!connection)
            return;
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
        enum lane lane = choose_lane(connection);
        if (connection->keeps_its_turn || connection->is_brokered
                ? !throttle_has_room(&net->throttle, lane)
                : !throttle_has_room_to_dial(&net->throttle, lane))
            return;
        begin(connection);
    }
    admit_soon(net);
}

static void choose_proxy(struct connection *connection, const char *url)
{
    struct error error;
    if (url && strcmp(url, SETTING_NONE) != 0 &&
        !(net_check_proxy(url, &error) && proxy_parse(url, &connection->proxy, &error)))
        connection->problem = xstrdup(error.text);
}

struct connection *connection_open(struct net *net, const struct host *host, const char *request,
                                   size_t length, const struct connection_handler *handler,
                                   void *context)
{
    struct connection *connection = xcalloc(1, sizeof *connection);
    connection->net = net;
    connection->handler = handler;
    connection->context = context;
    connection->address = xstrdup(host_address(host));
    connection->certname = xstrdup(host_certname(host));
    connection->port = host->port;
    connection->is_brokered = host->via == VIA_BROKER;
    if (host->problem)
        connection->problem = xstrdup(host->problem);
    else if (!connection->is_brokered)
        choose_proxy(connection, host->proxy ? host->proxy : net->proxy);
    connection->node = connection->is_brokered
                           ? xasprintf("%s through a broker", connection->certname)
                           : xasprintf("%s at %s port %d", connection->certname,
                                       connection->address, connection->port);
    buffer_add(&connection->request, request, length);
    connection->deadline = evtimer_new(net->base, on_deadline, connection);
    connection->timer = evtimer_new(net->base, on_timer, connection);
    move_to(connection, &net->waiting);
    admit_soon(net);
    return connection;
}

void connection_make_urgent(struct connection *connection)
{
    connection->keeps_its_turn = true;
    move_to(connection, &connection->net->urgent);
}

uint64_t connection_instance(const struct connection *connection)
{
    return connection->stream ? brokered_instance(connection->stream) : 0;
}

void connection_keep_to(struct connection *connection, uint64_t instance)
{
    connection->instance = instance;
}
