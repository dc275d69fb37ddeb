/*
 * Carries a socket's bytes through the broker, as a stream of frames. The owner gets the other end
 * of the socket and runs TLS on it, exactly as on a TCP connection. Nothing is ever sent again: a
 * stream that has lost a frame ends, like a connection that was reset.
 */
#pragma once

#include <sys/queue.h>

#include "common/base/clock.h"
#include "common/broker/client.h"
#include "common/broker/frame.h"

/* After data, a keepalive follows soon, to show whether that was lost. Then they slow down. */
#define TUNNEL_KEEPALIVE_FIRST_MS INT64_C(250)
#define TUNNEL_KEEPALIVE_LAST_MS (5 * SECOND_MS)
#define TUNNEL_SILENCE_MS (30 * SECOND_MS)

enum tunnel_end {
    TUNNEL_CLOSED, /* in good order, by either end */
    TUNNEL_NOBODY, /* the broker says that the other end is not connected */
    TUNNEL_BUSY,
    TUNNEL_RESET,
    TUNNEL_GAP,
    TUNNEL_DAMAGED,
    TUNNEL_FLOOD,
    TUNNEL_SILENT,
};

struct tunnel;

/* What the tunnels of one connection share. Set the first two members. */
struct tunnels {
    struct event_base *base;
    struct broker_client *client;
    LIST_HEAD(, tunnel) waiting; /* for the client's backlog to leave */
};

struct tunnel_setup {
    char *to;          /* the subject to send on; taken over */
    char *from;        /* the one on which frames come; taken over */
    uint64_t instance; /* the node's; or 0, to take that of the first node that answers */
    /* A frame names an instance that is new to it. It must not end the tunnel. */
    void (*on_instance)(void *context, uint64_t instance);
    /* The tunnel is freed, and its end of the socket closed. */
    void (*on_end)(void *context, enum tunnel_end end);
    void *context;
};

/* `fd` gets the owner's end, which is non-blocking. After NULL, errno has the cause. */
struct tunnel *tunnel_open(struct tunnels *tunnels, const struct tunnel_setup *setup, int *fd);
/* Acts on a message that came on its subject. It may call on_end. */
void tunnel_take(struct tunnel *tunnel, const struct nats_event *message);
/* Sends what is in the socket if it can, tells the other end, and frees it without a callback. */
void tunnel_close(struct tunnel *tunnel);
/* Frees it without a word to anyone. */
void tunnel_free(struct tunnel *tunnel);

/* For the client's on_drained. */
void tunnels_resume(struct tunnels *tunnels);
/* Sends a frame that belongs to no tunnel, unless the client is backed up. */
void tunnels_answer(struct tunnels *tunnels, const char *to, enum frame_type type,
                    uint64_t instance);
