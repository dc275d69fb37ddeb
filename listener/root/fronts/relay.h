/* The clients that come through one front. It believes nothing of the front's bookkeeping. */
#pragma once

#include <sys/queue.h>

#include "listener/ipc/conduit.h"
#include "listener/root/fronts/gateway.h"

struct relay {
    struct conduit *front;
    const struct gateway_handler *handler;
    LIST_HEAD(, relayed) clients;
    size_t count;
    bool front_is_active;
};

/* Acts on a frame about a connection. False if it is another kind, or breaks the rules. */
bool relay_take(struct relay *relay, const struct frame *frame);
/* Every client is gone. */
void relay_clear(struct relay *relay);
