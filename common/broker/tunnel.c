#include "common/broker/tunnel.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/broker/flow.h"

enum state {
    STATE_OPEN,
    STATE_WAITING,  /* as open, but listed among those that wait for the backlog */
    STATE_DRAINING, /* the last frame has come, and the owner has yet to take all of it */
};

struct tunnel {
    LIST_ENTRY(tunnel) link;
    struct tunnels *tunnels;
    struct tunnel_setup setup;
    enum state state;
    int fd;
    struct event *readable, *writable, *timer;
    struct flow flow;
    struct buffer undelivered;
    int64_t keepalive_ms;
    int64_t silent_ms; /* counted in keepalives, so that a stall of this process does not count */
};

static void publish(struct tunnels *tunnels, const char *to, const char *reply_to,
                    const struct frame *frame)
{
    struct buffer encoded = {0};
    frame_encode(&encoded, frame);
    broker_publish(tunnels->client, to, reply_to, encoded.data, encoded.length);
    buffer_free(&encoded);
}

void tunnels_answer(struct tunnels *tunnels, const char *to, enum frame_type type,
                    uint64_t instance)
{
    if (!broker_is_backed_up(tunnels->client))
        publish(tunnels, to, NULL, &(struct frame){.type = type, .instance = instance});
}

static void send_frame(struct tunnel *tunnel, enum frame_type type, const char *bytes,
                       size_t length)
{
    struct frame frame = {type, .instance = tunnel->setup.instance, .bytes = bytes,
                          .length = length};
    flow_stamp(&tunnel->flow, &frame);
    bool goes_on = type == FRAME_DATA || type == FRAME_KEEPALIVE;
    publish(tunnel->tunnels, tunnel->setup.to, goes_on ? tunnel->setup.from : NULL, &frame);
}

static void set_state(struct tunnel *tunnel, enum state state)
{
    if (tunnel->state == STATE_WAITING)
        LIST_REMOVE(tunnel, link);
    if (state == STATE_WAITING)
        LIST_INSERT_HEAD(&tunnel->tunnels->waiting, tunnel, link);
    tunnel->state = state;
}

void tunnel_free(struct tunnel *tunnel)
{
    set_state(tunnel, STATE_OPEN);
    event_free(tunnel->readable);
    event_free(tunnel->writable);
    event_free(tunnel->timer);
    close(tunnel->fd);
    buffer_free(&tunnel->undelivered);
    free(tunnel->setup.to);
    free(tunnel->setup.from);
    free(tunnel);
}

static void end(struct tunnel *tunnel, enum tunnel_end how)
{
    struct tunnel_setup setup = tunnel->setup;
    tunnel_free(tunnel);
    setup.on_end(setup.context, how);
}

static void reset(struct tunnel *tunnel, enum tunnel_end how)
{
    send_frame(tunnel, FRAME_RESET, NULL, 0);
    end(tunnel, how);
}

static void set_keepalive(struct tunnel *tunnel, int64_t span_ms)
{
    tunnel->keepalive_ms = span_ms < TUNNEL_KEEPALIVE_LAST_MS ? span_ms : TUNNEL_KEEPALIVE_LAST_MS;
    struct timeval span = clock_timeval(tunnel->keepalive_ms);
    evtimer_add(tunnel->timer, &span);
}

static void watch(struct tunnel *tunnel)
{
    if (tunnel->state == STATE_OPEN && flow_has_credit(&tunnel->flow))
        event_add(tunnel->readable, NULL);
    else
        event_del(tunnel->readable);
}

/* Reads until nothing is left, so that a reply and the end of the stream share one message. */
static size_t read_some(struct tunnel *tunnel, char bytes[FRAME_DATA_MAX], bool *closed)
{
    size_t length = 0;
    ssize_t got = 1;
    while (got > 0 && length < FRAME_DATA_MAX) {
        got = recv(tunnel->fd, bytes + length, FRAME_DATA_MAX - length, MSG_DONTWAIT);
        length += got > 0 ? (size_t)got : 0;
    }
    *closed = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    return length;
}

static void on_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct tunnel *tunnel = context;
    char bytes[FRAME_DATA_MAX];
    bool closed = false;
    size_t length = 0;
    if (broker_is_backed_up(tunnel->tunnels->client))
        set_state(tunnel, STATE_WAITING);
    else
        length = read_some(tunnel, bytes, &closed);
    if (closed) {
        send_frame(tunnel, FRAME_LAST, bytes, length);
        end(tunnel, TUNNEL_CLOSED);
        return;
    }
    if (length) {
        send_frame(tunnel, FRAME_DATA, bytes, length);
        set_keepalive(tunnel, TUNNEL_KEEPALIVE_FIRST_MS);
    }
    watch(tunnel);
}

void tunnels_resume(struct tunnels *tunnels)
{
    for (struct tunnel *tunnel; (tunnel = LIST_FIRST(&tunnels->waiting));) {
        set_state(tunnel, STATE_OPEN);
        watch(tunnel);
    }
}

static void deliver(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct tunnel *tunnel = context;
    struct buffer *rest = &tunnel->undelivered;
    ssize_t sent =
        rest->length ? send(tunnel->fd, rest->data, rest->length, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        sent = (ssize_t)rest->length; /* the owner has closed its end, as reading will find */
    if (sent > 0)
        buffer_drop(rest, (size_t)sent);
    if (rest->length) {
        event_add(tunnel->writable, NULL);
        return;
    }
    buffer_free(rest);
    tunnel->flow.delivered = tunnel->flow.received;
    if (tunnel->state == STATE_DRAINING)
        end(tunnel, TUNNEL_CLOSED);
    else if (flow_owes_credit(&tunnel->flow))
        send_frame(tunnel, FRAME_KEEPALIVE, NULL, 0);
}

static void take_data(struct tunnel *tunnel, const struct frame *frame)
{
    if (frame->type == FRAME_LAST)
        set_state(tunnel, STATE_DRAINING);
    buffer_add(&tunnel->undelivered, frame->bytes, frame->length);
    watch(tunnel);
    deliver(tunnel->fd, EV_WRITE, tunnel);
}

static void take_frame(struct tunnel *tunnel, const struct frame *frame)
{
    if (frame->type == FRAME_RESET || frame->type == FRAME_BUSY) {
        end(tunnel, frame->type == FRAME_BUSY ? TUNNEL_BUSY : TUNNEL_RESET);
        return;
    }
    enum flow_verdict verdict = flow_judge(&tunnel->flow, frame, clock_steady_ms());
    tunnel->silent_ms = 0;
    if (verdict == FLOW_NEXT)
        take_data(tunnel, frame);
    else if (verdict == FLOW_NOTHING)
        watch(tunnel);
    else
        reset(tunnel, verdict == FLOW_GAP ? TUNNEL_GAP : TUNNEL_FLOOD);
}

static void ignore(struct tunnel *tunnel)
{
    if (flow_ignore(&tunnel->flow, clock_steady_ms()) == FLOW_FLOOD)
        reset(tunnel, TUNNEL_FLOOD);
}

/* Every clone of a node gets the tool's frames, and answers the first. Only one is listened to. */
static bool admit_instance(struct tunnel *tunnel, uint64_t instance)
{
    struct tunnel_setup *setup = &tunnel->setup;
    if (!instance || instance == setup->instance)
        return true;
    setup->on_instance(setup->context, instance);
    if (!setup->instance)
        setup->instance = instance;
    return instance == setup->instance;
}

void tunnel_take(struct tunnel *tunnel, const struct nats_event *message)
{
    struct frame frame;
    if (tunnel->state == STATE_DRAINING) {
        ignore(tunnel);
        return;
    }
    if (message->verb == NATS_NOBODY) {
        end(tunnel, TUNNEL_NOBODY);
    } else if (!frame_decode(message->bytes, message->length, &frame)) {
        reset(tunnel, TUNNEL_DAMAGED);
    } else if (admit_instance(tunnel, frame.instance)) {
        take_frame(tunnel, &frame);
    } else {
        ignore(tunnel);
    }
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct tunnel *tunnel = context;
    tunnel->silent_ms += tunnel->keepalive_ms;
    if (tunnel->silent_ms >= TUNNEL_SILENCE_MS) {
        reset(tunnel, TUNNEL_SILENT);
        return;
    }
    if (tunnel->state != STATE_DRAINING)
        send_frame(tunnel, FRAME_KEEPALIVE, NULL, 0);
    set_keepalive(tunnel, 2 * tunnel->keepalive_ms);
}

struct tunnel *tunnel_open(struct tunnels *tunnels, const struct tunnel_setup *setup, int *fd)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
        free(setup->to);
        free(setup->from);
        return NULL;
    }
    struct tunnel *tunnel = xcalloc(1, sizeof *tunnel);
    *tunnel = (struct tunnel){
        .tunnels = tunnels,
        .setup = *setup,
        .fd = ends[0],
        .readable = event_new(tunnels->base, ends[0], EV_READ | EV_PERSIST, on_readable, tunnel),
        .writable = event_new(tunnels->base, ends[0], EV_WRITE, deliver, tunnel),
        .timer = evtimer_new(tunnels->base, on_timer, tunnel),
    };
    /* No sooner, since a keepalive that overtook the first frame would be refused. */
    set_keepalive(tunnel, TUNNEL_KEEPALIVE_LAST_MS);
    watch(tunnel);
    *fd = ends[1];
    return tunnel;
}

void tunnel_close(struct tunnel *tunnel)
{
    char bytes[FRAME_DATA_MAX];
    bool closed;
    size_t length = flow_has_credit(&tunnel->flow) ? read_some(tunnel, bytes, &closed) : 0;
    if (tunnel->state != STATE_DRAINING && tunnel->flow.sent)
        send_frame(tunnel, FRAME_LAST, bytes, length);
    tunnel_free(tunnel);
}
