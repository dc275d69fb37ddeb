#include "listener/ipc/ipc.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "listener/ipc/limits.h"

#define FIRST_READ_SIZE ((size_t)4 << 10)
#define LATER_READ_SIZE ((size_t)64 << 10)

bool ipc_is_backed_up(const struct ipc *ipc)
{
    return ipc->out.length > IPC_BACKLOG_MAX;
}

static void hang_up(struct ipc *ipc, bool broke_rules)
{
    ipc_close(ipc);
    ipc->handler->on_closed(ipc->context, broke_rules);
}

static void deliver(struct ipc *ipc)
{
    /* Held here, so that the message outlasts a handler that calls ipc_close(). */
    struct buffer in = ipc->in;
    ipc->in = (struct buffer){0};
    size_t done = 0;
    while (ipc->fd >= 0) {
        struct message message;
        size_t size;
        enum decode_status status =
            message_decode(in.data + done, in.length - done, ipc->peer, &message, &size);
        if (status == DECODE_PARTIAL)
            break;
        if (status == DECODE_BROKEN || !ipc->handler->on_message(ipc->context, &message))
            hang_up(ipc, true);
        else
            done += size;
    }
    buffer_drop(&in, done);
    if (ipc->fd >= 0 && in.length)
        ipc->in = in;
    else
        buffer_free(&in);
}

static void on_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct ipc *ipc = context;
    size_t size = ipc->in.length ? LATER_READ_SIZE : FIRST_READ_SIZE;
    ssize_t got = recv(ipc->fd, buffer_reserve(&ipc->in, size), size, MSG_DONTWAIT);
    bool ended = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    buffer_extend(&ipc->in, got > 0 ? (size_t)got : 0);
    if (got > 0)
        deliver(ipc);
    else if (ended)
        hang_up(ipc, false);
}

void ipc_flush(struct ipc *ipc)
{
    struct buffer *out = &ipc->out;
    if (!out->length)
        return;
    ssize_t sent = send(ipc->fd, out->data, out->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0)
        buffer_drop(out, (size_t)sent);
    else if (errno == EPIPE || errno == ECONNRESET)
        buffer_drop(out, out->length); /* reading finds the end, after what was sent */
    if (out->length)
        event_add(ipc->writable, NULL);
    else
        buffer_free(out);

    /* Stop reading from a front that reads no replies. A front never stops, so neither waits. */
    if (ipc->peer == FROM_FRONT && ipc_is_backed_up(ipc))
        event_del(ipc->readable);
    else
        event_add(ipc->readable, NULL);
}

static void on_writable(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    ipc_flush(context);
}

void ipc_open(struct ipc *ipc, struct event_base *base, int fd, enum message_sender peer,
              const struct ipc_handler *handler, void *context)
{
    *ipc = (struct ipc){.fd = fd, .peer = peer, .handler = handler, .context = context};
    ipc->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, ipc);
    ipc->writable = event_new(base, fd, EV_WRITE, on_writable, ipc);
    event_add(ipc->readable, NULL);
}

void ipc_send(struct ipc *ipc, const struct message *message)
{
    if (ipc->fd < 0)
        return;
    bool first = !ipc->out.length;
    message_encode(&ipc->out, message);
    if (first || ipc_is_backed_up(ipc))
        event_active(ipc->writable, EV_WRITE, 0);
}

void ipc_send_bytes(struct ipc *ipc, enum message_type type, uint32_t id, const char *bytes,
                    size_t length)
{
    struct message message = {.type = type, .id = id};
    for (size_t done = 0; done < length; done += message.length) {
        message.bytes = bytes + done;
        message.length = length - done < MESSAGE_DATA_MAX ? length - done : MESSAGE_DATA_MAX;
        ipc_send(ipc, &message);
    }
}

void ipc_wait(struct ipc *ipc, int64_t timeout_ms)
{
    struct pollfd wanted = {.fd = ipc->fd, .events = POLLIN};
    if (ipc->out.length)
        wanted.events |= POLLOUT;
    if (ipc->fd < 0 || poll(&wanted, 1, timeout_ms > 0 ? (int)timeout_ms : 0) != 1)
        return;
    ipc_flush(ipc);
    on_readable(ipc->fd, EV_READ, ipc);
}

void ipc_close(struct ipc *ipc)
{
    if (ipc->fd < 0)
        return;
    event_free(ipc->readable);
    event_free(ipc->writable);
    close(ipc->fd);
    ipc->fd = -1;
    buffer_free(&ipc->in);
    buffer_free(&ipc->out);
}
