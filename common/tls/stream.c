/*
 * See stream.h. Everything happens in advance(), which reads the socket once at most, so no peer
 * can keep the loop to itself, and then watch() sets the events to wait for.
 */
#include "common/tls/stream.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/tls/conn.h"

#define READ_SIZE ((size_t)20 << 10) /* a whole record and more */
#define WRITE_SIZE ((size_t)64 << 10)
#define LINGER_MS (2 * SECOND_MS)
#define LINGER_BYTES_MAX ((size_t)4 << 20)

enum stage {
    STAGE_HANDSHAKE,
    STAGE_OPEN,
    STAGE_ENDED,     /* on_end was called */
    STAGE_FINISHING, /* sending the rest */
    STAGE_LINGERING, /* waiting for the peer to close */
    STAGE_FINISHED,
    STAGE_FREED, /* by a handler, inside advance() */
};

struct tls_stream {
    struct tls_endpoint *endpoint;
    struct conn *conn; /* a server makes it at the first byte, so idle peers cost little */
    const struct tls_stream_handler *handler;
    void *context;
    int fd;
    struct event *reader, *writer, *timer;
    enum stage stage;

    struct buffer queued; /* not yet encrypted */
    size_t queued_used;
    struct buffer received; /* decrypted */
    size_t received_used, received_scanned;
    size_t line_max;
    size_t discarded;

    int socket_error;
    bool verified, can_send, has_sent, drain_pending;
    bool advancing, awaits_step, paused;
    bool socket_eof, eof_reported;
};

static void close_socket(struct tls_stream *stream)
{
    event_free(stream->reader);
    event_free(stream->writer);
    if (stream->timer)
        event_free(stream->timer);
    close(stream->fd);
}

static void release(struct tls_stream *stream)
{
    conn_free(stream->conn);
    buffer_free(&stream->queued);
    buffer_free(&stream->received);
    free(stream);
}

static void end(struct tls_stream *stream, enum tls_end how, const char *cause)
{
    stream->stage = STAGE_ENDED;
    stream->handler->on_end(stream->context, how, cause);
}

static void end_with_socket(struct tls_stream *stream)
{
    struct error cause;
    const char *when = stream->verified ? "" : " during the TLS handshake";
    if (stream->socket_error)
        error_set(&cause, "the connection was lost%s: %s", when, strerror(stream->socket_error));
    else
        error_set(&cause, "the connection was closed%s", when);
    end(stream, stream->verified && !stream->socket_error ? TLS_END_CLOSED : TLS_END_DROPPED,
        cause.text);
}

/* Reads once, and adds it to `out`. Returns how much came. */
static size_t receive(struct tls_stream *stream, struct buffer *out)
{
    char *end = buffer_reserve(out, READ_SIZE);
    ssize_t got = TEMP_FAILURE_RETRY(recv(stream->fd, end, READ_SIZE, MSG_DONTWAIT));
    if (got == 0 || (got < 0 && errno != EAGAIN)) {
        stream->socket_eof = true;
        if (got < 0 && !stream->socket_error)
            stream->socket_error = errno;
    }
    size_t length = got > 0 ? (size_t)got : 0;
    buffer_extend(out, length);
    if (!out->length)
        buffer_free(out);
    return length;
}

static size_t unsent(const struct tls_stream *stream)
{
    return stream->conn ? stream->conn->outgoing.length : 0;
}

static void encrypt_some(struct tls_stream *stream)
{
    size_t left = stream->queued.length - stream->queued_used;
    size_t length = left < WRITE_SIZE ? left : WRITE_SIZE;
    if (!stream->can_send || !length || unsent(stream) >= WRITE_SIZE)
        return;
    stream->has_sent = true;
    if (conn_write(stream->conn, stream->queued.data + stream->queued_used, length) != CONN_DONE)
        stream->socket_error = EPROTO;
    stream->queued_used += length;
    if (stream->queued_used >= stream->queued.length / 2) {
        buffer_drop(&stream->queued, stream->queued_used);
        stream->queued_used = 0;
    }
    if (!stream->queued.length)
        buffer_free(&stream->queued);
}

static void transmit(struct tls_stream *stream)
{
    if (!unsent(stream) || stream->socket_error)
        return;
    struct buffer *out = &stream->conn->outgoing;
    ssize_t sent =
        TEMP_FAILURE_RETRY(send(stream->fd, out->data, out->length, MSG_NOSIGNAL | MSG_DONTWAIT));
    if (sent < 0 && errno != EAGAIN)
        stream->socket_error = errno;
    if (sent > 0)
        buffer_drop(out, (size_t)sent);
    if (!out->length)
        buffer_free(out);
}

static void end_with_conn(struct tls_stream *stream)
{
    stream->can_send = false;
    transmit(stream); /* the alert, in case the owner does not linger */
    end(stream, stream->conn->end, stream->conn->cause.text);
}

static void handshake(struct tls_stream *stream, bool may_read)
{
    struct buffer first = {0};
    if (may_read)
        receive(stream, stream->conn ? &stream->conn->incoming : &first);
    if (first.length) {
        stream->conn = conn_new(stream->endpoint, NULL, NULL, 0);
        stream->conn->incoming = first;
    }
    enum conn_status status = stream->conn ? conn_handshake(stream->conn) : CONN_WAITING;
    if (status == CONN_FAILED) {
        end_with_conn(stream);
    } else if (status == CONN_DONE) {
        stream->stage = STAGE_OPEN;
        stream->verified = stream->can_send = true;
        if (stream->handler->on_open)
            stream->handler->on_open(stream->context);
    } else if (stream->socket_eof) {
        end_with_socket(stream);
    }
}

/* Passes on one line, or ends the stream over one that is too long. False if more must be read. */
static bool deliver_line(struct tls_stream *stream)
{
    struct buffer *received = &stream->received;
    size_t left = received->length - stream->received_used;
    if (!left)
        return false;
    char *line = received->data + stream->received_used;
    if (stream->handler->on_bytes) {
        stream->received_used += left;
        stream->handler->on_bytes(stream->context, line, left);
        return true;
    }
    char *newline = memchr(line + stream->received_scanned, '\n', left - stream->received_scanned);
    size_t length = newline ? (size_t)(newline - line) : left;
    if (length >= stream->line_max) {
        struct error cause;
        error_set(&cause, "a line is longer than the limit of %zu bytes", stream->line_max);
        end(stream, TLS_END_OVERLONG, cause.text);
        return true;
    }
    stream->received_scanned = newline ? 0 : left;
    if (!newline)
        return false;
    *newline = '\0';
    stream->received_used += length + 1;
    if (stream->handler->on_line)
        stream->handler->on_line(stream->context, line, length);
    return true;
}

static void handle_eof(struct tls_stream *stream)
{
    stream->eof_reported = true;
    if (stream->handler->on_eof && !stream->socket_error)
        stream->handler->on_eof(stream->context);
    else
        end_with_socket(stream);
}

static bool is_reading(const struct tls_stream *stream)
{
    return stream->stage == STAGE_OPEN && !stream->paused && !stream->eof_reported;
}

static void read_lines(struct tls_stream *stream, bool may_read)
{
    while (is_reading(stream)) {
        if (deliver_line(stream))
            continue;
        buffer_drop(&stream->received, stream->received_used);
        stream->received_used = 0;
        if (!stream->received.length)
            buffer_free(&stream->received);
        enum conn_status status = conn_read(stream->conn, &stream->received);
        if (status == CONN_FAILED)
            end_with_conn(stream);
        else if (status == CONN_CLOSED || (status == CONN_WAITING && stream->socket_eof))
            handle_eof(stream);
        else if (status == CONN_WAITING && !may_read)
            return;
        else if (status == CONN_WAITING) {
            may_read = false;
            receive(stream, &stream->conn->incoming);
        }
    }
    if (stream->received_used == stream->received.length) { /* a pause may last for hours */
        buffer_free(&stream->received);
        stream->received_used = 0;
    }
}

static void write_lines(struct tls_stream *stream)
{
    encrypt_some(stream);
    transmit(stream);
    /* After a failed write, what the peer sent first (its result, or an alert) is still read. */
    if (stream->socket_error && !is_reading(stream) &&
        (stream->stage == STAGE_OPEN || stream->awaits_step))
        end_with_socket(stream);
    if (stream->stage != STAGE_OPEN || !stream->drain_pending || tls_stream_pending(stream))
        return;
    stream->drain_pending = false;
    if (stream->handler->on_drained)
        stream->handler->on_drained(stream->context);
}

static void finished(struct tls_stream *stream)
{
    stream->stage = STAGE_FINISHED;
    if (stream->timer)
        event_del(stream->timer);
    if (stream->handler->on_finished)
        stream->handler->on_finished(stream->context);
}

static void on_event(evutil_socket_t fd, short what, void *context);

/* Closing with unread input would reset the connection, and the peer might lose what we sent. */
static void flush_and_close(struct tls_stream *stream)
{
    encrypt_some(stream);
    if (stream->can_send && !stream->queued.length) {
        stream->can_send = false;
        conn_close_notify(stream->conn);
    }
    transmit(stream);
    bool sent = !stream->can_send && !unsent(stream);
    if (stream->socket_error || (sent && stream->socket_eof)) {
        finished(stream);
    } else if (sent) {
        struct timeval limit = clock_timeval(LINGER_MS);
        shutdown(stream->fd, SHUT_WR);
        stream->stage = STAGE_LINGERING;
        stream->timer = evtimer_new(event_get_base(stream->reader), on_event, stream);
        if (!stream->timer || evtimer_add(stream->timer, &limit) != 0)
            finished(stream);
    }
}

static void linger(struct tls_stream *stream, short what)
{
    struct buffer unwanted = {0};
    if (what & EV_READ)
        stream->discarded += receive(stream, &unwanted);
    buffer_free(&unwanted);
    if (what & EV_TIMEOUT || stream->socket_eof || stream->discarded > LINGER_BYTES_MAX)
        finished(stream);
}

static void want(struct event *event, bool wanted)
{
    if (wanted)
        event_add(event, NULL);
    else
        event_del(event);
}

/* Schedules another advance(), without a system call. */
static void wake(struct tls_stream *stream)
{
    if (!stream->advancing)
        event_active(stream->writer, EV_WRITE, 0);
}

static void watch(struct tls_stream *stream)
{
    enum stage stage = stream->stage;
    want(stream->reader, (stage == STAGE_HANDSHAKE && !stream->awaits_step) || is_reading(stream) ||
                             stage == STAGE_LINGERING);
    bool has_output = unsent(stream) || (stream->can_send && stream->queued.length);
    want(stream->writer,
         stage == STAGE_FINISHING || (stage <= STAGE_OPEN && has_output && !stream->socket_error));
}

static void advance(struct tls_stream *stream, short what, bool stepping)
{
    bool may_read = what & EV_READ;
    stream->advancing = true;
    if (stream->stage == STAGE_HANDSHAKE && (stepping || !stream->handler->on_ready)) {
        handshake(stream, may_read);
        may_read = false;
    }
    /* A handler may resume reading while we write, with lines waiting that no event announces. */
    for (bool again = true; again && stream->stage <= STAGE_OPEN; may_read = false) {
        read_lines(stream, may_read);
        bool was_reading = is_reading(stream);
        if (stream->stage <= STAGE_OPEN)
            write_lines(stream);
        again = !was_reading && is_reading(stream);
    }
    if (stream->stage == STAGE_FINISHING)
        flush_and_close(stream);
    else if (stream->stage == STAGE_LINGERING)
        linger(stream, what);
    stream->advancing = false;
    if (stream->stage == STAGE_FREED)
        release(stream);
    else
        watch(stream);
}

static void on_event(UNUSED evutil_socket_t fd, short what, void *context)
{
    struct tls_stream *stream = context;
    bool opens = stream->endpoint->side == TLS_CLIENT && !stream->conn->wants_input;
    if (stream->stage == STAGE_HANDSHAKE && stream->handler->on_ready && !stream->awaits_step &&
        (what & EV_READ || opens)) {
        /* The owner usually steps at once. If not, the next advance() stops watching. */
        stream->awaits_step = true;
        stream->handler->on_ready(stream->context);
        return;
    }
    advance(stream, what, false);
}

struct tls_stream *tls_stream_new(const struct tls_stream_setup *setup)
{
    struct tls_stream *stream = xcalloc(1, sizeof *stream);
    *stream = (struct tls_stream){
        .endpoint = setup->endpoint,
        .handler = setup->handler,
        .context = setup->context,
        .fd = setup->fd,
        .line_max = setup->line_max,
        .reader = event_new(setup->base, setup->fd, EV_READ | EV_PERSIST, on_event, stream),
        .writer = event_new(setup->base, setup->fd, EV_WRITE | EV_PERSIST, on_event, stream),
    };
    if (!stream->reader || !stream->writer)
        abort();
    int on = 1; /* each write is a whole flight, so there is nothing for Nagle to gather */
    setsockopt(stream->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    watch(stream);
    if (setup->endpoint->side == TLS_CLIENT) {
        stream->conn =
            conn_new(setup->endpoint, setup->name, setup->session, setup->session_length);
        if (setup->peer_title)
            stream->conn->peer_title = setup->peer_title;
        wake(stream);
    }
    return stream;
}

void tls_stream_free(struct tls_stream *stream)
{
    if (!stream)
        return;
    close_socket(stream);
    stream->stage = STAGE_FREED;
    if (!stream->advancing)
        release(stream);
}

void tls_stream_step(struct tls_stream *stream)
{
    if (!stream->awaits_step || stream->stage != STAGE_HANDSHAKE)
        return;
    stream->awaits_step = false;
    advance(stream, EV_READ, true);
}

void tls_stream_send(struct tls_stream *stream, const void *bytes, size_t length)
{
    if (stream->stage > STAGE_ENDED || !length)
        return;
    buffer_add(&stream->queued, bytes, length);
    stream->drain_pending = true;
    if (stream->stage == STAGE_OPEN)
        wake(stream);
}

void tls_stream_flush(struct tls_stream *stream)
{
    encrypt_some(stream);
    transmit(stream);
}

size_t tls_stream_pending(const struct tls_stream *stream)
{
    return stream->queued.length - stream->queued_used + (stream->has_sent ? unsent(stream) : 0);
}

bool tls_stream_has_sent(const struct tls_stream *stream)
{
    return stream->has_sent;
}

void tls_stream_pause(struct tls_stream *stream, bool paused)
{
    bool changed = stream->paused != paused;
    stream->paused = paused;
    if (changed && stream->stage == STAGE_OPEN)
        wake(stream);
}

void tls_stream_finish(struct tls_stream *stream)
{
    if (stream->stage > STAGE_ENDED)
        return;
    stream->stage = STAGE_FINISHING;
    wake(stream);
}

const struct tls_identity *tls_stream_peer(const struct tls_stream *stream)
{
    static const struct tls_identity nobody;
    if (stream->verified)
        return &stream->conn->session.peer;
    return stream->conn ? &stream->conn->verification.identity : &nobody;
}

int64_t tls_stream_trusted_until(const struct tls_stream *stream)
{
    return stream->verified ? stream->conn->session.trusted_until : 0;
}

bool tls_stream_resumed(const struct tls_stream *stream)
{
    return stream->verified && stream->conn->resumed;
}

bool tls_stream_has_alpn(const struct tls_stream *stream)
{
    return stream->verified && mbedtls_ssl_get_alpn_protocol(&stream->conn->ssl);
}

const char *tls_stream_version(const struct tls_stream *stream)
{
    return stream->verified ? mbedtls_ssl_get_version(&stream->conn->ssl) : "";
}

const char *tls_stream_cipher(const struct tls_stream *stream)
{
    return stream->verified ? mbedtls_ssl_get_ciphersuite(&stream->conn->ssl) : "";
}

bool tls_stream_save_session(struct tls_stream *stream, struct buffer *out, int64_t *valid_until)
{
    if (!stream->verified || !conn_save_session(stream->conn, out))
        return false;
    *valid_until = stream->conn->session.valid_until;
    return true;
}
