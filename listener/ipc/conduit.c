#include "listener/ipc/conduit.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "listener/ipc/limits.h"

#define FIRST_READ_SIZE ((size_t)4 << 10)
#define LATER_READ_SIZE ((size_t)64 << 10)

bool conduit_is_backed_up(const struct conduit *conduit)
{
    return conduit->out.length > CONDUIT_BACKLOG_MAX;
}

static void hang_up(struct conduit *conduit, bool broke_rules)
{
    conduit_close(conduit);
    conduit->handler->on_closed(conduit->context, broke_rules);
}

static void deliver(struct conduit *conduit)
{
    /* Held here, so that the frame outlasts a handler that closes the conduit. */
    struct buffer in = conduit->in;
    conduit->in = (struct buffer){0};
    size_t done = 0;
    while (conduit->fd >= 0) {
        struct frame frame;
        size_t size;
        enum frame_status status =
            frame_decode(in.data + done, in.length - done, conduit->peer, &frame, &size);
        if (status == FRAME_PARTIAL)
            break;
        if (status == FRAME_BROKEN || !conduit->handler->on_frame(conduit->context, &frame))
            hang_up(conduit, true);
        else
            done += size;
    }
    buffer_drop(&in, done);
    if (conduit->fd >= 0 && in.length)
        conduit->in = in;
    else
        buffer_free(&in);
}

static void on_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct conduit *conduit = context;
    /* Not on the stack, whose pages are never given back. */
    size_t size = conduit->in.length ? LATER_READ_SIZE : FIRST_READ_SIZE;
    char *chunk = xrealloc(NULL, size);
    ssize_t got = recv(conduit->fd, chunk, size, MSG_DONTWAIT);
    bool ended = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    if (got > 0)
        buffer_add(&conduit->in, chunk, (size_t)got);
    free(chunk);
    if (got > 0)
        deliver(conduit);
    else if (ended)
        hang_up(conduit, false);
}

void conduit_flush(struct conduit *conduit)
{
    struct buffer *out = &conduit->out;
    if (!out->length)
        return;
    ssize_t sent = send(conduit->fd, out->data, out->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0)
        buffer_drop(out, (size_t)sent);
    else if (errno == EPIPE || errno == ECONNRESET)
        buffer_drop(out, out->length); /* reading finds the end, after the last words */
    if (out->length)
        event_add(conduit->writable, NULL);
    else
        buffer_free(out);

    /* A child that asks without reading the answers is not heard. A child always listens. */
    if (conduit->peer == FRAME_FROM_CHILD && conduit_is_backed_up(conduit))
        event_del(conduit->readable);
    else
        event_add(conduit->readable, NULL);
}

static void on_writable(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    conduit_flush(context);
}

void conduit_open(struct conduit *conduit, struct event_base *base, int fd, enum frame_sender peer,
                  const struct conduit_handler *handler, void *context)
{
    *conduit = (struct conduit){.fd = fd, .peer = peer, .handler = handler, .context = context};
    conduit->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, conduit);
    conduit->writable = event_new(base, fd, EV_WRITE, on_writable, conduit);
    event_add(conduit->readable, NULL);
}

void conduit_send(struct conduit *conduit, const struct frame *frame)
{
    if (conduit->fd < 0)
        return;
    bool first = !conduit->out.length;
    frame_encode(&conduit->out, frame);
    if (first || conduit_is_backed_up(conduit))
        event_active(conduit->writable, EV_WRITE, 0);
}

void conduit_send_bytes(struct conduit *conduit, enum frame_type type, uint32_t id,
                        const char *bytes, size_t length)
{
    struct frame frame = {.type = type, .id = id};
    for (size_t done = 0; done < length; done += frame.length) {
        frame.bytes = bytes + done;
        frame.length = length - done < FRAME_DATA_MAX ? length - done : FRAME_DATA_MAX;
        conduit_send(conduit, &frame);
    }
}

void conduit_wait(struct conduit *conduit, int64_t timeout_ms)
{
    struct pollfd wanted = {.fd = conduit->fd, .events = POLLIN};
    if (conduit->out.length)
        wanted.events |= POLLOUT;
    if (conduit->fd < 0 || poll(&wanted, 1, timeout_ms > 0 ? (int)timeout_ms : 0) != 1)
        return;
    conduit_flush(conduit);
    on_readable(conduit->fd, EV_READ, conduit);
}

void conduit_close(struct conduit *conduit)
{
    if (conduit->fd < 0)
        return;
    event_free(conduit->readable);
    event_free(conduit->writable);
    close(conduit->fd);
    conduit->fd = -1;
    buffer_free(&conduit->in);
    buffer_free(&conduit->out);
}
