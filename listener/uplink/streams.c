#include "listener/uplink/streams.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/broker/subject.h"
#include "common/broker/tunnel.h"
#include "listener/confined/confined.h"
#include "listener/confined/memory.h"

#define CLONE_WARNING_PERIOD_MS HOUR_MS

struct stream {
    LIST_ENTRY(stream) link;
    uint64_t id;
    char *sender;
    struct tunnel *tunnel;
    bool went_to_clone;
};

static struct {
    const char *node;
    uint64_t instance;
    struct tunnels tunnels;
    LIST_HEAD(, stream) all;
    int64_t warn_again_at_ms;
} self;

static void forget(struct stream *stream)
{
    LIST_REMOVE(stream, link);
    free(stream->sender);
    free(stream);
    memory_note_activity(!LIST_EMPTY(&self.all));
}

static void on_end(void *context, UNUSED enum tunnel_end end)
{
    forget(context);
}

static void on_instance(void *context, UNUSED uint64_t instance)
{
    ((struct stream *)context)->went_to_clone = true;
}

static void drop(struct stream *stream)
{
    tunnel_free(stream->tunnel);
    forget(stream);
}

static struct stream *find(const struct subject_parts *subject)
{
    struct stream *stream;
    LIST_FOREACH (stream, &self.all, link)
        if (stream->id == subject->id && strcmp(stream->sender, subject->admin) == 0)
            break;
    return stream;
}

static bool has_room(const char *sender)
{
    size_t all = 0, senders = 0;
    const struct stream *stream;
    LIST_FOREACH (stream, &self.all, link) {
        all++;
        senders += strcmp(stream->sender, sender) == 0;
    }
    return all < STREAMS_MAX && senders < STREAMS_PER_SENDER_MAX;
}

static bool hand_over(int fd, const char *sender)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof fd)];
    } control = {0};
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control.space + CMSG_LEN(0), &fd, sizeof fd);
    struct msghdr packet = {.msg_iov = &(struct iovec){(char *)sender, strlen(sender)},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    return sendmsg(FRONT_FD_HANDOVER(confined.setup), &packet, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

static char *answering(const struct subject_parts *subject)
{
    return subject_format(SUBJECT_TO_ADMIN, self.node, subject->admin, subject->id);
}

static void answer(const struct subject_parts *subject, enum frame_type type)
{
    char *to = answering(subject);
    tunnels_answer(&self.tunnels, to, type, self.instance);
    free(to);
}

static bool open_stream(const struct subject_parts *subject, const struct nats_event *first)
{
    struct stream *stream = xcalloc(1, sizeof *stream);
    struct tunnel_setup setup = {
        answering(subject), xstrdup(first->subject), self.instance, on_instance, on_end, stream};
    int fd;
    struct tunnel *tunnel = tunnel_open(&self.tunnels, &setup, &fd);
    if (!tunnel) {
        free(stream);
        return false;
    }
    *stream =
        (struct stream){.id = subject->id, .sender = xstrdup(subject->admin), .tunnel = tunnel};
    LIST_INSERT_HEAD(&self.all, stream, link);
    memory_note_activity(true);
    /* First, so that the front has something to read when it wakes. This cannot end the tunnel. */
    tunnel_take(tunnel, first);
    bool handed = hand_over(fd, subject->admin);
    close(fd);
    if (!handed)
        drop(stream);
    return handed;
}

static void take_unknown(const struct subject_parts *subject, const struct nats_event *message)
{
    struct frame frame;
    if (message->verb != NATS_MESSAGE || !frame_decode(message->bytes, message->length, &frame) ||
        (frame.instance && frame.instance != self.instance) ||
        (frame.type != FRAME_DATA && frame.type != FRAME_KEEPALIVE))
        return;
    if (frame.type == FRAME_KEEPALIVE || frame.sequence)
        answer(subject, FRAME_RESET);
    else if (!has_room(subject->admin) || !open_stream(subject, message))
        answer(subject, FRAME_BUSY);
}

static void take_known(const struct subject_parts *subject, struct stream *stream,
                       const struct nats_event *message)
{
    tunnel_take(stream->tunnel, message);
    if (!(stream = find(subject)) || !stream->went_to_clone)
        return;
    drop(stream);
    answer(subject, FRAME_RESET); /* the tool may not have heard from this one yet */
    if (clock_steady_ms() < self.warn_again_at_ms)
        return;
    self.warn_again_at_ms = clock_steady_ms() + CLONE_WARNING_PERIOD_MS;
    confined_say((struct message){.type = MESSAGE_WARNING},
                 "another machine answers under this node's name on the broker; give each a "
                 "certificate of its own");
}

void streams_take(const struct nats_event *message)
{
    struct subject_parts subject;
    if (!subject_parse(message->subject, &subject))
        return;
    if (subject.kind == SUBJECT_ROLL_CALL && message->verb == NATS_MESSAGE)
        answer(&subject, FRAME_KEEPALIVE);
    if (subject.kind != SUBJECT_TO_NODE || strcmp(subject.node, self.node) != 0)
        return;
    struct stream *stream = find(&subject);
    if (stream)
        take_known(&subject, stream, message);
    else
        take_unknown(&subject, message);
}

void streams_subscribe(void)
{
    char *subjects[] = {subject_format(SUBJECT_TO_NODE, self.node, NULL, 0),
                        subject_format(SUBJECT_ROLL_CALL, SUBJECT_EVERY_NODE, NULL, 0)};
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        broker_subscribe(self.tunnels.client, subjects[i], i);
        free(subjects[i]);
    }
}

void streams_resume(void)
{
    tunnels_resume(&self.tunnels);
}

void streams_drop_all(void)
{
    for (struct stream *stream = LIST_FIRST(&self.all), *next; stream; stream = next) {
        next = LIST_NEXT(stream, link);
        drop(stream);
    }
}

void streams_start(struct broker_client *client, const char *node, uint64_t instance)
{
    self.node = node;
    self.instance = instance;
    self.tunnels = (struct tunnels){.base = confined.base, .client = client};
}
