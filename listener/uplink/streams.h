/*
 * The streams that admins open to this node. Each becomes a socket, which is handed to the front.
 * All that is known of a sender here is what the broker says.
 */
#pragma once

#include "common/broker/client.h"

#define STREAMS_MAX 256
#define STREAMS_PER_SENDER_MAX 128

/* Borrows `node`, the name under which it answers. */
void streams_start(struct broker_client *client, const char *node, uint64_t instance);
void streams_subscribe(void);
void streams_take(const struct nats_event *message);
/* The client's backlog has left. */
void streams_resume(void);
/* The connection has gone. Their tools find that out, and open new ones. */
void streams_drop_all(void);
