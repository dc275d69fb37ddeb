/*
 * A connection to one of the broker's servers: the dial, NATS's greeting, TLS, and then messages.
 * It goes only to the servers that it was given, never to those that a server names. When to
 * connect again is up to the owner.
 */
#pragma once

#include <event2/event.h>
#include <stdint.h>

#include "common/base/strlist.h"
#include "common/broker/nats.h"
#include "common/net/lookup.h"
#include "common/net/step.h"
#include "common/tls/endpoint.h"

/* Bytes that the server has yet to take. Past the first, senders wait; the second ends it. */
#define BROKER_BACKLOG_FULL ((size_t)1 << 20)
#define BROKER_BACKLOG_MAX ((size_t)16 << 20)

struct broker_client;

/* They are called from the event loop only, and may call anything here but broker_client_free(). */
struct broker_handler {
    /* A server is being asked to let this client in. Subscribe here, to have that checked too. */
    void (*on_login)(void *context);
    void (*on_connected)(void *context);
    /* NATS_MESSAGE or NATS_NOBODY. */
    void (*on_message)(void *context, const struct nats_event *message);
    /* The backlog has left. */
    void (*on_drained)(void *context);
    /* The connection has ended, or every server was tried. Subscriptions are gone. */
    void (*on_down)(void *context, enum connection_step step, const char *cause);
    /* Every broker_ping() has been answered. May be NULL. */
    void (*on_pong)(void *context);
    /* A step went well, with what it found. May be NULL. */
    void (*on_step)(void *context, enum connection_step step, const char *detail);
};

/* What it points to is borrowed. The URLs have been checked. */
struct broker_client_setup {
    struct event_base *base;
    struct tls_endpoint *endpoint;
    struct name_service names;
    const struct strlist *urls;
    const char *proxy;  /* or NULL */
    int64_t timeout_ms; /* for each server to let it in */
    int64_t quiet_ms;   /* a server that has said nothing for this long is pinged */
    const struct broker_handler *handler;
    void *context;
};

struct broker_client *broker_client_new(const struct broker_client_setup *setup);
/* Accepts NULL. */
void broker_client_free(struct broker_client *client);

/* Tries each server once, from one chosen at random. Does nothing unless the client is down. */
void broker_connect(struct broker_client *client);
bool broker_is_connected(const struct broker_client *client);
/* Where among the URLs the server is that is in use, or that was tried last. */
size_t broker_server(const struct broker_client *client);
/* That server's address, or the proxy's, while connected. */
const char *broker_address(const struct broker_client *client);
bool broker_is_backed_up(const struct broker_client *client);

/* These do nothing without a connection. `id` is the owner's name for a subscription. */
void broker_subscribe(struct broker_client *client, const char *subject, uint64_t id);
void broker_unsubscribe(struct broker_client *client, uint64_t id);
/* With a `reply_to` that this client subscribes to, NATS_NOBODY comes there if nobody gets it. */
void broker_publish(struct broker_client *client, const char *subject, const char *reply_to,
                    const char *bytes, size_t length);
/* Its answer comes after all that the server had queued for this client. */
void broker_ping(struct broker_client *client);
