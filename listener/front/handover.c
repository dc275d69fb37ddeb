#include "listener/front/handover.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "listener/front/connection.h"

#define MULTICAST 0xff

static struct event *readable;

static struct origin origin_of(const char *sender)
{
    /* No connection comes from a multicast address, so no sender shares an address's limits. */
    struct origin origin = {.source.s6_addr = {MULTICAST}, .text = {CALLER_BROKERED}};
    uint64_t hash = hash_text(sender);
    memcpy(origin.source.s6_addr + 1, &hash, sizeof hash - 1);
    size_t room = sizeof origin.text.text - sizeof CALLER_BROKERED;
    memcpy(origin.text.text + strlen(CALLER_BROKERED), sender,
           text_whole_characters(sender, strnlen(sender, room)));
    return origin;
}

/* The descriptor that came with the next packet, or -1. There is room for one only. */
static int receive(int socket, char sender[CALLER_NAME_SIZE])
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control = {0};
    struct msghdr packet = {.msg_iov = &(struct iovec){sender, CALLER_NAME_SIZE - 1},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_LEN(sizeof(int))};
    int fd = -1;
    if (recvmsg(socket, &packet, MSG_DONTWAIT) >= 0 && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(&fd, control.space + CMSG_LEN(0), sizeof fd);
    return fd;
}

static void on_readable(evutil_socket_t socket, UNUSED short what, void *context)
{
    const struct front_setup *setup = context;
    char sender[CALLER_NAME_SIZE] = "";
    int fd = receive(socket, sender);
    if (fd < 0)
        return;
    struct origin origin = origin_of(text_is_plain(sender) ? sender : "");
    if (setup->allows_anyone || setup->allows_broker) {
        connection_open(fd, &origin);
    } else {
        close(fd);
        connection_report(&origin, "allow_from does not have the word \"broker\"");
    }
}

void handover_start(struct event_base *base, const struct front_setup *setup)
{
    if (!setup->has_handover)
        return;
    readable =
        event_new(base, FRONT_FD_HANDOVER(setup), EV_READ | EV_PERSIST, on_readable, (void *)setup);
    event_add(readable, NULL);
}

void handover_stop(void)
{
    if (readable)
        event_del(readable);
}
