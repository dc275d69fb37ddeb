/* The front's connections, from the first byte to the last reply. The peers are strangers. */
#pragma once

#include <event2/event.h>
#include <netinet/in.h>
#include <stdbool.h>

#include "common/tls/endpoint.h"
#include "listener/ipc/conduit.h"

/* `on_activity` is told when the first connection opens and when the last has closed. */
void connections_start(struct event_base *base, struct tls_endpoint *endpoint,
                       struct conduit *warden, void (*on_activity)(bool active));
/* Takes over `fd`. */
void connection_open(int fd, const struct in6_addr *address);
/* Logs why a connection from there was dropped, within that source's ration. */
void connection_report(const struct in6_addr *address, const char *cause);
/* Closes one that has sent no request, to free its descriptor. False if there is none. */
bool connections_make_room(void);
/* Acts on FRAME_REPLY, FRAME_WANT_LINE or FRAME_END. */
void connections_obey(const struct frame *frame);
/* Closes them all, once they have the replies that are queued. */
void connections_retire(void);
