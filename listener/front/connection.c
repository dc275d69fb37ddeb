#include "listener/front/connection.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "common/protocol/outcome.h"
#include "common/protocol/wire.h"
#include "common/tls/stream.h"
#include "listener/front/lobby.h"
#include "listener/ipc/limits.h"

#define TLS_RECORD_HANDSHAKE 22
#define BUDGET_RETRY_MS 20
#define INSPECTION_PERIOD_MS (5 * SECOND_MS)

enum phase {
    PHASE_SILENT,    /* no byte has come */
    PHASE_HANDSHAKE, /* it gets a TLS context at its first turn */
    PHASE_REQUEST,
    PHASE_SERVED,  /* the warden knows it by its id */
    PHASE_CLOSING, /* the last replies, or an alert, are on their way */
};

struct connection {
    struct visitor visitor; /* first, so that a visitor is its connection */
    TAILQ_ENTRY(connection) link;
    enum phase phase;
    int fd; /* the stream's, once there is one */
    struct in6_addr address;
    struct event *timer; /* while silent, it also waits for the first byte */
    struct tls_stream *stream;
    uint32_t id;          /* 0 unless its request went to the warden */
    int64_t line_due_ms;  /* 0 unless the warden wants a line */
    uint64_t queued;      /* reply bytes, in all */
    uint64_t credited;    /* those of them that the warden knows have left */
    uint64_t sent_before; /* those that had left at the last inspection */
    int64_t stalled_ms;
};

static struct {
    struct event_base *base;
    struct tls_endpoint *endpoint;
    struct conduit *warden;
    void (*on_activity)(bool active);
    struct lobby lobby;
    TAILQ_HEAD(, connection) all; /* those with an id come first */
    size_t served_count;
    uint32_t last_id;
    struct event *turn;
    struct connection *stepping; /* whose CPU time is being counted */
    int64_t step_began_us;
} front;

static int64_t cpu_time_us(void)
{
    struct timespec used = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (int64_t)used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

/* A step can end the connection's stay in the lobby, so it is charged before that, or after it. */
static void charge_step(const struct connection *connection)
{
    if (!connection || front.stepping != connection)
        return;
    lobby_charge(&front.lobby, &front.stepping->visitor, cpu_time_us() - front.step_began_us,
                 clock_steady_ms());
    front.stepping = NULL;
}

static void report(const struct in6_addr *address, enum lobby_topic topic,
                   const struct tls_identity *claimed, const char *cause)
{
    int64_t left = lobby_take_log_line(&front.lobby, address, topic, clock_steady_ms());
    if (!left || conduit_is_backed_up(front.warden))
        return;
    struct frame frame = {.type = claimed ? FRAME_UNTRUSTED : FRAME_NUISANCE};
    frame.caller.address = address_format(address);
    if (claimed)
        frame_set_identity(&frame, claimed);
    struct error message;
    error_set(&message, "%s%s", cause, left == 1 ? " (leaving out more like it for a while)" : "");
    frame.bytes = message.text;
    frame.length = strlen(message.text);
    conduit_send(front.warden, &frame);
}

void connection_report(const struct in6_addr *address, const char *cause)
{
    report(address, LOBBY_NUISANCE, NULL, cause);
}

static void set_timer(struct connection *connection, int64_t span_ms)
{
    struct timeval span = clock_timeval(span_ms);
    event_add(connection->timer, &span);
}

static void tell_gone(struct connection *connection)
{
    if (connection->phase == PHASE_SERVED)
        conduit_send(front.warden, &(struct frame){.type = FRAME_GONE, .id = connection->id});
    connection->phase = PHASE_CLOSING;
}

/* `cause` is for the log, and NULL where nobody would want to know. */
static void drop(struct connection *connection, const char *cause)
{
    charge_step(connection);
    if (cause && connection->phase != PHASE_CLOSING)
        report(&connection->address, LOBBY_NUISANCE, NULL, cause);
    tell_gone(connection);
    lobby_leave(&front.lobby, &connection->visitor);
    event_free(connection->timer);
    if (connection->stream)
        tls_stream_free(connection->stream);
    else
        close(connection->fd);
    front.served_count -= connection->id != 0;
    TAILQ_REMOVE(&front.all, connection, link);
    free(connection);
    if (TAILQ_EMPTY(&front.all)) {
        event_del(front.turn);
        front.on_activity(false);
    }
}

static void send_away(struct visitor *visitor, const char *cause)
{
    struct connection *connection = (struct connection *)visitor;
    report(&connection->address, LOBBY_LIMIT, NULL, cause);
    drop(connection, NULL);
}

static void finish(struct connection *connection)
{
    tell_gone(connection);
    connection->line_due_ms = 0;
    set_timer(connection, INSPECTION_PERIOD_MS);
    tls_stream_finish(connection->stream);
}

static void send_reply(struct connection *connection, const char *bytes, size_t length)
{
    connection->queued += length;
    tls_stream_send(connection->stream, bytes, length);
}

/* The only words of the protocol that the front knows. `message` needs no JSON escapes. */
static void refuse(struct connection *connection, enum outcome outcome, const char *message)
{
    char *line = xasprintf("{\"v\":%d,\"type\":\"result\",\"outcome\":\"%s\",\"message\":\"%s\"}\n",
                           WIRE_VERSION, outcome_name(outcome), message);
    report(&connection->address, LOBBY_LIMIT, NULL, message);
    send_reply(connection, line, strlen(line));
    free(line);
    finish(connection);
}

static void on_ready(void *context)
{
    struct connection *connection = context;
    lobby_ready(&front.lobby, &connection->visitor);
    event_active(front.turn, EV_TIMEOUT, 0);
}

static void on_open(void *context)
{
    struct connection *connection = context;
    charge_step(connection);
    lobby_refund(&front.lobby, &connection->visitor);
    connection->phase = PHASE_REQUEST;
    set_timer(connection, LINE_DEADLINE_MS);
}

static struct connection *find_served(uint32_t id)
{
    struct connection *connection;
    TAILQ_FOREACH (connection, &front.all, link)
        if (connection->id == id || !connection->id)
            break;
    return connection && connection->id == id ? connection : NULL;
}

static void begin_serving(struct connection *connection)
{
    lobby_leave(&front.lobby, &connection->visitor);
    do
        front.last_id++;
    while (!front.last_id || find_served(front.last_id));
    connection->id = front.last_id;
    connection->phase = PHASE_SERVED;
    front.served_count++;
    TAILQ_REMOVE(&front.all, connection, link);
    TAILQ_INSERT_HEAD(&front.all, connection, link);
    set_timer(connection, INSPECTION_PERIOD_MS);
}

static void on_line(void *context, const char *line, size_t length)
{
    struct connection *connection = context;
    struct frame frame = {.type = FRAME_LINE, .bytes = line, .length = length};
    if (connection->phase == PHASE_REQUEST) {
        if (clock_wall_ms() > tls_stream_trusted_until(connection->stream)) {
            drop(connection, "its certificate, or the CRL, expired before its request came");
            return;
        }
        if (front.served_count >= SERVED_MAX || conduit_is_backed_up(front.warden)) {
            refuse(connection, OUTCOME_BUSY, "the listener is answering too many requests at once");
            return;
        }
        begin_serving(connection);
        frame.type = FRAME_REQUEST;
        frame.caller.address = address_format(&connection->address);
        frame_set_identity(&frame, tls_stream_peer(connection->stream));
    }
    frame.id = connection->id;
    connection->line_due_ms = 0;
    tls_stream_pause(connection->stream, true);
    conduit_send(front.warden, &frame);
    /* Not at the end of the turn, which may hold someone's handshake. */
    conduit_flush(front.warden);
}

static void on_drained(void *context)
{
    struct connection *connection = context;
    uint64_t owed = connection->queued - connection->credited;
    /* The warden stops at a whole window, so it never waits for less than this. */
    if (connection->phase != PHASE_SERVED || owed < CLIENT_WINDOW / 2)
        return;
    connection->credited = connection->queued;
    conduit_send(
        front.warden,
        &(struct frame){.type = FRAME_CREDIT, .id = connection->id, .numbers = {(int64_t)owed}});
}

/* After its request, a peer that has no more to say may still be listening. */
static void on_eof(void *context)
{
    struct connection *connection = context;
    if (connection->phase != PHASE_SERVED)
        finish(connection);
}

static void on_end(void *context, enum tls_end end, const char *cause)
{
    struct connection *connection = context;
    struct error message;
    charge_step(connection);
    if (end == TLS_END_OVERLONG) {
        error_set(&message, "a request line is longer than the limit of %zu bytes",
                  WIRE_REQUEST_MAX);
        refuse(connection, OUTCOME_INVALID, message.text);
    } else if (end == TLS_END_REFUSED) {
        report(&connection->address, LOBBY_UNTRUSTED, tls_stream_peer(connection->stream), cause);
        finish(connection);
    } else if (connection->phase == PHASE_HANDSHAKE || end == TLS_END_REJECTED) {
        report(&connection->address, LOBBY_NUISANCE, NULL, cause);
        finish(connection);
    } else {
        drop(connection, NULL);
    }
}

static void on_finished(void *context)
{
    drop(context, NULL);
}

static void step(struct connection *connection)
{
    front.stepping = connection;
    front.step_began_us = cpu_time_us();
    tls_stream_step(connection->stream);
    charge_step(front.stepping);
}

/* One step, and then every socket is heard again: a newcomer waits for one stranger at most. */
static void on_turn(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
    struct visitor *visitor;
    bool refused;
    while ((visitor = lobby_next(&front.lobby, clock_steady_ms(), &refused)) && refused)
        send_away(visitor, "too many failed handshakes from there");
    if (visitor)
        step((struct connection *)visitor);
    struct timeval pause = clock_timeval(visitor ? 0 : BUDGET_RETRY_MS);
    if (front.lobby.ready_count)
        event_add(front.turn, &pause);
}

/* The socket is not being read, so this is where keepalive's verdict is collected. */
static void inspect(struct connection *connection)
{
    size_t pending = tls_stream_pending(connection->stream);
    uint64_t sent = connection->queued - pending;
    bool stalled = pending && sent == connection->sent_before;
    connection->stalled_ms = stalled ? connection->stalled_ms + INSPECTION_PERIOD_MS : 0;
    connection->sent_before = sent;
    if (connection->stalled_ms >= STALLED_READER_DEADLINE_MS)
        drop(connection, "it stopped reading its replies");
    else if (connection->line_due_ms && clock_steady_ms() >= connection->line_due_ms)
        drop(connection, "the rest of its request did not come in time");
    else if (send(connection->fd, "", 0, MSG_NOSIGNAL) < 0 && errno != EAGAIN)
        drop(connection, NULL);
    else
        set_timer(connection, INSPECTION_PERIOD_MS);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct connection *connection = context;
    if (connection->phase == PHASE_HANDSHAKE)
        drop(connection, "the handshake did not finish in time");
    else if (connection->phase == PHASE_REQUEST)
        drop(connection, "its request did not come in time");
    else
        inspect(connection);
}

static void begin_handshake(struct connection *connection)
{
    static const struct tls_stream_handler handler = {
        .on_ready = on_ready,
        .on_open = on_open,
        .on_line = on_line,
        .on_drained = on_drained,
        .on_eof = on_eof,
        .on_end = on_end,
        .on_finished = on_finished,
    };
    connection->phase = PHASE_HANDSHAKE;
    evtimer_assign(connection->timer, front.base, on_timer, connection);
    set_timer(connection, HANDSHAKE_DEADLINE_MS);
    connection->stream = tls_stream_new(&(struct tls_stream_setup){
        .base = front.base,
        .endpoint = front.endpoint,
        .fd = connection->fd,
        .line_max = WIRE_REQUEST_MAX,
        .handler = &handler,
        .context = connection,
    });
}

static void on_first_byte(evutil_socket_t fd, short what, void *context)
{
    struct connection *connection = context;
    unsigned char first = 0;
    ssize_t got = recv(fd, &first, 1, MSG_PEEK);
    bool silent = got < 0 && errno == EAGAIN;
    if (silent && what != EV_TIMEOUT) {
        set_timer(connection, FIRST_BYTE_DEADLINE_MS);
    } else if (got <= 0) {
        drop(connection, silent ? "it sent nothing in time" : NULL);
    } else if (first != TLS_RECORD_HANDSHAKE) {
        drop(connection, "it does not speak TLS");
    } else {
        begin_handshake(connection);
    }
}

void connection_open(int fd, const struct in6_addr *address)
{
    if (TAILQ_EMPTY(&front.all))
        front.on_activity(true);
    struct connection *connection = xcalloc(1, sizeof *connection);
    connection->fd = fd;
    connection->address = *address;
    connection->timer = event_new(front.base, fd, EV_READ, on_first_byte, connection);
    TAILQ_INSERT_TAIL(&front.all, connection, link);

    struct visitor *victim =
        lobby_enter(&front.lobby, &connection->visitor, address, clock_steady_ms());
    bool admitted = victim != &connection->visitor;
    if (victim)
        send_away(victim, "too many connections that have sent no request");
    if (admitted)
        on_first_byte(fd, EV_READ, connection);
}

bool connections_make_room(void)
{
    struct visitor *victim = lobby_choose_victim(&front.lobby);
    /* One that waits for us will soon be done, and the newcomer keeps its place in the backlog. */
    if (!victim || victim->queue)
        return false;
    send_away(victim, "out of file descriptors");
    return true;
}

void connections_obey(const struct frame *frame)
{
    struct connection *connection = find_served(frame->id);
    if (!connection || connection->phase != PHASE_SERVED)
        return; /* it crossed our FRAME_GONE */
    if (frame->type == FRAME_REPLY) {
        send_reply(connection, frame->bytes, frame->length);
    } else if (frame->type == FRAME_WANT_LINE) {
        connection->line_due_ms = clock_steady_ms() + LINE_DEADLINE_MS;
        tls_stream_pause(connection->stream, false);
    } else {
        connection->phase = PHASE_CLOSING;
        finish(connection);
    }
}

void connections_retire(void)
{
    for (struct connection *connection = TAILQ_FIRST(&front.all), *next; connection;
         connection = next) {
        next = TAILQ_NEXT(connection, link);
        if (connection->phase == PHASE_SERVED)
            finish(connection);
        else if (connection->phase != PHASE_CLOSING)
            drop(connection, NULL);
    }
}

void connections_start(struct event_base *base, struct tls_endpoint *endpoint,
                       struct conduit *warden, void (*on_activity)(bool active))
{
    front.base = base;
    front.endpoint = endpoint;
    front.warden = warden;
    front.on_activity = on_activity;
    front.turn = evtimer_new(base, on_turn, NULL);
    TAILQ_INIT(&front.all);
}
