#include "listener/front/connection.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "common/protocol/reply.h"
#include "common/protocol/wire.h"
#include "common/tls/stream.h"
#include "listener/front/admission.h"
#include "listener/front/limits.h"

#define TLS_RECORD_HANDSHAKE 22
#define BUDGET_RETRY_MS 20
#define INSPECTION_PERIOD_MS (5 * SECOND_MS)
#define HANG_UP_PERIOD_MS 50

enum phase {
    PHASE_SILENT,    /* no byte has come */
    PHASE_HANDSHAKE, /* it gets a TLS context at its first turn */
    PHASE_ANNOUNCED, /* the warden is deciding whether this caller's request may be read */
    PHASE_REQUEST,   /* it may */
    PHASE_SERVED,    /* the warden has the request */
    PHASE_CLOSING,   /* the last replies, or an alert, are on their way */
};

struct connection {
    struct applicant applicant; /* first, so that an applicant is its connection */
    TAILQ_ENTRY(connection) link;
    enum phase phase;
    int fd; /* the stream's, once there is one */
    struct origin origin;
    struct event *timer;         /* it also waits for the first byte */
    struct event *hang_up_timer; /* from the announcement to the first reply */
    struct tls_stream *stream;
    uint32_t id;          /* 0 until it is announced to the warden */
    int64_t held_up_ms;   /* by the warden, before the request could be read */
    int64_t line_due_ms;  /* 0 unless the warden wants a line */
    uint64_t queued;      /* reply bytes, in all */
    uint64_t credited;    /* those of them that the warden knows have left */
    uint64_t sent_before; /* those that had left at the last inspection */
    int64_t stalled_ms;
};

static struct {
    struct event_base *base;
    struct tls_endpoint *endpoint;
    struct ipc *warden;
    void (*on_activity)(bool active);
    struct admission admission;
    TAILQ_HEAD(, connection) all; /* those with an id come first */
    size_t served_count;
    uint32_t last_id;
    struct caller welcome; /* the last who might proceed, and so need not wait again; or zeros */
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

/* A step may free the connection, so whatever ends it charges the step first. */
static void charge_step(const struct connection *connection)
{
    if (!connection || front.stepping != connection)
        return;
    admission_charge(&front.admission, &front.stepping->applicant,
                     cpu_time_us() - front.step_began_us, clock_steady_ms());
    front.stepping = NULL;
}

struct caller caller_of(const struct tls_identity *identity)
{
    struct caller caller = {.expires_at = identity->expires_at > 0 ? identity->expires_at : 0};
    snprintf(caller.name, sizeof caller.name, "%s", identity->name);
    snprintf(caller.role, sizeof caller.role, "%s", identity->role);
    snprintf(caller.serial, sizeof caller.serial, "%s", identity->serial);
    snprintf(caller.issuer_id, sizeof caller.issuer_id, "%s", identity->issuer_id);
    return caller;
}

static void report(const struct origin *origin, enum log_topic topic,
                   const struct tls_identity *claimed, const char *cause)
{
    int64_t left =
        admission_take_log_line(&front.admission, &origin->source, topic, clock_steady_ms());
    if (!left || ipc_is_backed_up(front.warden))
        return;
    struct message message = {.type = claimed ? MESSAGE_UNTRUSTED : MESSAGE_DROPPED};
    if (claimed)
        message.caller = caller_of(claimed);
    message.caller.address = origin->text;
    struct error line;
    error_set(&line, "%s%s", cause, left == 1 ? " (leaving out more like it for a while)" : "");
    message.bytes = line.text;
    message.length = strlen(line.text);
    ipc_send(front.warden, &message);
}

void connection_report(const struct origin *origin, const char *cause)
{
    report(origin, TOPIC_DROPPED, NULL, cause);
}

static void set_timer(struct event *timer, int64_t span_ms)
{
    struct timeval span = clock_timeval(span_ms);
    event_add(timer, &span);
}

static bool is_known_to_warden(const struct connection *connection)
{
    return connection->id && connection->phase != PHASE_CLOSING;
}

static void tell_gone(struct connection *connection)
{
    if (is_known_to_warden(connection))
        ipc_send(front.warden, &(struct message){.type = MESSAGE_GONE, .id = connection->id});
    connection->phase = PHASE_CLOSING;
}

/* `cause` is for the log, and NULL where nobody would want to know. */
static void drop(struct connection *connection, const char *cause)
{
    charge_step(connection);
    if (cause && connection->phase != PHASE_CLOSING)
        report(&connection->origin, TOPIC_DROPPED, NULL, cause);
    tell_gone(connection);
    front.served_count -= !connection->applicant.source;
    admission_leave(&front.admission, &connection->applicant);
    event_free(connection->timer);
    event_free(connection->hang_up_timer);
    if (connection->stream)
        tls_stream_free(connection->stream);
    else
        close(connection->fd);
    TAILQ_REMOVE(&front.all, connection, link);
    free(connection);
    if (TAILQ_EMPTY(&front.all)) {
        event_del(front.turn);
        front.on_activity(false);
    }
}

static void evict(struct applicant *applicant, const char *cause)
{
    struct connection *connection = (struct connection *)applicant;
    report(&connection->origin, TOPIC_LIMIT, NULL, cause);
    drop(connection, NULL);
}

static void finish(struct connection *connection)
{
    tell_gone(connection);
    connection->line_due_ms = 0;
    set_timer(connection->timer, INSPECTION_PERIOD_MS);
    tls_stream_finish(connection->stream);
}

static void send_reply(struct connection *connection, const char *bytes, size_t length)
{
    event_del(connection->hang_up_timer);
    connection->queued += length;
    tls_stream_send(connection->stream, bytes, length);
}

static void refuse(struct connection *connection, enum outcome outcome, const char *cause)
{
    struct reply reply = {.type = REPLY_RESULT,
                          .result = {.outcome = outcome, .message = (char *)cause}};
    struct buffer line = {0};
    reply_format(&line, &reply, OP_PING);
    report(&connection->origin, TOPIC_LIMIT, NULL, cause);
    send_reply(connection, line.data, line.length);
    buffer_free(&line);
    finish(connection);
}

static void refuse_as_busy(struct connection *connection)
{
    refuse(connection, OUTCOME_BUSY, "the listener is answering too many requests at once");
}

static void on_ready(void *context)
{
    struct connection *connection = context;
    admission_ready(&front.admission, &connection->applicant);
    event_active(front.turn, EV_TIMEOUT, 0);
}

static struct connection *find_by_id(uint32_t id)
{
    struct connection *connection;
    TAILQ_FOREACH (connection, &front.all, link)
        if (connection->id == id || !connection->id)
            break;
    return connection && connection->id == id ? connection : NULL;
}

/* Nothing more is read from the peer until the warden asks for it. */
static void pass_on(struct connection *connection, struct message *message)
{
    message->id = connection->id;
    connection->line_due_ms = 0;
    tls_stream_pause(connection->stream, true);
    ipc_send(front.warden, message);
    /* Now, since the rest of this turn of the loop may be someone's handshake. */
    ipc_flush(front.warden);
}

static struct caller caller_on(const struct connection *connection)
{
    struct caller caller = caller_of(tls_stream_peer(connection->stream));
    caller.address = connection->origin.text;
    return caller;
}

static bool is_welcome(const struct caller *caller)
{
    const struct caller *welcome = &front.welcome;
    return strcmp(caller->address.text, welcome->address.text) == 0 &&
           strcmp(caller->name, welcome->name) == 0 && strcmp(caller->role, welcome->role) == 0 &&
           strcmp(caller->serial, welcome->serial) == 0 &&
           strcmp(caller->issuer_id, welcome->issuer_id) == 0;
}

/* The warden judges a welcome caller too, but in one go with its request. */
static void announce(struct connection *connection)
{
    do
        front.last_id++;
    while (!front.last_id || find_by_id(front.last_id));
    connection->id = front.last_id;
    TAILQ_REMOVE(&front.all, connection, link);
    TAILQ_INSERT_HEAD(&front.all, connection, link);
    set_timer(connection->timer, LINE_DEADLINE_MS);
    set_timer(connection->hang_up_timer, HANG_UP_PERIOD_MS);

    struct message message = {MESSAGE_CALLER, connection->id,
                              .numbers = {tls_stream_trusted_until(connection->stream)},
                              .caller = caller_on(connection)};
    if (is_welcome(&message.caller)) {
        connection->phase = PHASE_REQUEST;
        message.numbers[1] = true;
        ipc_send(front.warden, &message);
    } else {
        connection->phase = PHASE_ANNOUNCED;
        connection->held_up_ms = -clock_steady_ms();
        pass_on(connection, &message);
    }
}

static void on_open(void *context)
{
    struct connection *connection = context;
    charge_step(connection);
    admission_refund(&front.admission, &connection->applicant);
    if (ipc_is_backed_up(front.warden))
        refuse_as_busy(connection);
    else
        announce(connection);
}

static enum message_type parse_request(const char *line, size_t length, struct buffer *out)
{
    struct request request;
    struct error error;
    if (!request_parse(&request, line, length, &error)) {
        buffer_add_text(out, error.text);
        return MESSAGE_INVALID;
    }
    message_pack_request(out, &request);
    request_free(&request);
    return MESSAGE_REQUEST;
}

static enum message_type parse_data(const char *line, size_t length, struct buffer *out)
{
    struct error ignored;
    json_t *object = wire_parse(line, length, &ignored);
    bool ok = object && wire_get_bytes(object, out);
    json_decref(object);
    return ok ? MESSAGE_DATA : MESSAGE_BAD_DATA;
}

/* False if the connection was ended instead. */
static bool begin_serving(struct connection *connection)
{
    if (clock_wall_ms() > tls_stream_trusted_until(connection->stream)) {
        drop(connection, "its certificate, or the CRL, expired before its request came");
        return false;
    }
    if (front.served_count >= SERVED_MAX || ipc_is_backed_up(front.warden)) {
        refuse_as_busy(connection);
        return false;
    }
    admission_leave(&front.admission, &connection->applicant);
    connection->phase = PHASE_SERVED;
    front.served_count++;
    set_timer(connection->timer, INSPECTION_PERIOD_MS);
    return true;
}

static void on_line(void *context, const char *line, size_t length)
{
    struct connection *connection = context;
    bool is_request = connection->phase == PHASE_REQUEST;
    if (is_request && !begin_serving(connection))
        return;
    struct buffer body = {0};
    enum message_type type = (is_request ? parse_request : parse_data)(line, length, &body);
    pass_on(connection, &(struct message){.type = type,
                                          .numbers = {clock_steady_ms() - connection->held_up_ms},
                                          .bytes = body.data,
                                          .length = body.length});
    buffer_free(&body);
}

static void on_drained(void *context)
{
    struct connection *connection = context;
    uint64_t owed = connection->queued - connection->credited;
    /* The warden stops at a whole window, so it never waits for less than this. */
    if (connection->phase != PHASE_SERVED || owed < CLIENT_WINDOW / 2)
        return;
    connection->credited = connection->queued;
    ipc_send(front.warden, &(struct message){.type = MESSAGE_CREDIT,
                                             .id = connection->id,
                                             .numbers = {(int64_t)owed}});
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
        report(&connection->origin, TOPIC_UNTRUSTED, tls_stream_peer(connection->stream), cause);
        finish(connection);
    } else if (connection->phase == PHASE_HANDSHAKE || end == TLS_END_REJECTED) {
        report(&connection->origin, TOPIC_DROPPED, NULL, cause);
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

/* One step between polls of all sockets, so a newcomer waits for one stranger's step at most. */
static void on_turn(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
    struct applicant *applicant;
    bool refused;
    while ((applicant = admission_next(&front.admission, clock_steady_ms(), &refused)) && refused)
        evict(applicant, "too many failed handshakes from there");
    if (applicant)
        step((struct connection *)applicant);
    struct timeval pause = clock_timeval(applicant ? 0 : BUDGET_RETRY_MS);
    if (front.admission.ready_count)
        event_add(front.turn, &pause);
}

/* The socket is not being read, so an empty send() finds out whether TCP keepalive has failed. */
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
        set_timer(connection->timer, INSPECTION_PERIOD_MS);
}

/*
 * The warden needs to know while it has yet to accept the request, which may still be unread. It
 * polls, because libevent's EV_CLOSED misses a reset.
 */
static void look_for_hang_up(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct connection *connection = context;
    if (!is_known_to_warden(connection))
        return;
    if (poll(&(struct pollfd){.fd = connection->fd, .events = POLLRDHUP}, 1, 0) == 1)
        ipc_send(front.warden, &(struct message){.type = MESSAGE_HUNG_UP, .id = connection->id});
    else
        set_timer(connection->hang_up_timer, HANG_UP_PERIOD_MS);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct connection *connection = context;
    if (connection->phase == PHASE_HANDSHAKE)
        drop(connection, "the handshake did not finish in time");
    else if (connection->phase == PHASE_ANNOUNCED)
        drop(connection, "the listener did not attend to it in time");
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
    set_timer(connection->timer, HANDSHAKE_DEADLINE_MS);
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
    ssize_t got = recv(fd, &first, 1, MSG_PEEK | MSG_DONTWAIT);
    bool silent = got < 0 && errno == EAGAIN;
    if (silent && what != EV_TIMEOUT) {
        set_timer(connection->timer, FIRST_BYTE_DEADLINE_MS);
    } else if (got <= 0) {
        drop(connection, silent ? "it sent nothing in time" : NULL);
    } else if (first != TLS_RECORD_HANDSHAKE) {
        drop(connection, "it does not speak TLS");
    } else {
        begin_handshake(connection);
    }
}

void connection_open(int fd, const struct origin *origin)
{
    if (TAILQ_EMPTY(&front.all))
        front.on_activity(true);
    struct connection *connection = xcalloc(1, sizeof *connection);
    connection->fd = fd;
    connection->origin = *origin;
    connection->timer = event_new(front.base, fd, EV_READ, on_first_byte, connection);
    connection->hang_up_timer = evtimer_new(front.base, look_for_hang_up, connection);
    TAILQ_INSERT_TAIL(&front.all, connection, link);

    struct applicant *victim = admission_enter(&front.admission, &connection->applicant,
                                               &origin->source, clock_steady_ms());
    bool admitted = victim != &connection->applicant;
    if (victim)
        evict(victim, "too many connections that have sent no request");
    if (admitted)
        on_first_byte(fd, EV_READ, connection);
}

bool connections_make_room(void)
{
    struct applicant *victim = admission_choose_victim(&front.admission);
    /* One whose handshake can go on will soon be done, and the newcomer can wait in the backlog. */
    if (!victim || victim->queue)
        return false;
    evict(victim, "out of file descriptors");
    return true;
}

void connections_obey(const struct message *message)
{
    if (message->type == MESSAGE_ASK_AGAIN) {
        front.welcome = (struct caller){0};
        return;
    }
    struct connection *connection = find_by_id(message->id);
    if (!connection || !is_known_to_warden(connection))
        return; /* it crossed our MESSAGE_GONE */
    if (message->type == MESSAGE_REPLY) {
        send_reply(connection, message->bytes, message->length);
    } else if (message->type == MESSAGE_PROCEED) {
        front.welcome = caller_on(connection);
        connection->phase = PHASE_REQUEST;
        connection->held_up_ms += clock_steady_ms();
        tls_stream_pause(connection->stream, false);
    } else if (message->type == MESSAGE_WANT_DATA) {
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

void connections_start(struct event_base *base, struct tls_endpoint *endpoint, struct ipc *warden,
                       void (*on_activity)(bool active))
{
    front.base = base;
    front.endpoint = endpoint;
    front.warden = warden;
    front.on_activity = on_activity;
    front.turn = evtimer_new(base, on_turn, NULL);
    TAILQ_INIT(&front.all);
}
