/* The front's connections, from the first byte to the last reply. The peers are strangers. */
#pragma once

#include <event2/event.h>
#include <netinet/in.h>
#include <stdbool.h>

#include "common/tls/endpoint.h"
#include "common/tls/identity.h"
#include "listener/ipc/ipc.h"

/* Where a connection comes from. */
struct origin {
    struct in6_addr source; /* what limits go by */
    struct address_text text;
};

/* `on_activity` is told when the first connection opens and when the last has closed. */
void connections_start(struct event_base *base, struct tls_endpoint *endpoint, struct ipc *warden,
                       void (*on_activity)(bool active));
/* Takes over `fd`, which may be any stream socket. */
void connection_open(int fd, const struct origin *origin);
/* Logs why a connection from there was dropped, within that source's ration. */
void connection_report(const struct origin *origin, const char *cause);
/* Closes one that has sent no request, to free its descriptor. False if there is none. */
bool connections_make_room(void);
/* Acts on the warden's message about one connection. */
void connections_obey(const struct message *message);
/* Closes them all, once they have the replies that are queued. */
void connections_retire(void);

/* All of a caller but its address. */
struct caller caller_of(const struct tls_identity *identity);
