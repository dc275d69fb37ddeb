/*
 * Links that live in worker processes, so that full handshakes use every core. A worker is handed
 * a connected socket and owns it to the end. Processes, since mbedTLS may be built without threads.
 */
#pragma once

#include "trigger/net/link.h"

struct workers;
/* The tool's handle on a link in a worker. It gets the same events, and LINK_END if that dies. */
struct remote;

/* Starts none yet. */
struct workers *workers_new(struct event_base *base, struct tls_endpoint *endpoint, size_t most);
/* Free every remote first. */
void workers_free(struct workers *workers);

/* NULL if no worker can be started, and then the socket is still the caller's. */
struct remote *remote_open(struct workers *workers, const struct link_setup *setup);
void remote_send(struct remote *remote, const char *bytes, size_t length);
void remote_free(struct remote *remote);
