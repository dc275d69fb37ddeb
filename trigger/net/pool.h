/* What net.c and connection.c share. Nothing outside trigger/net/ includes it. */
#pragma once

#include <sys/queue.h>

#include "common/tls/credentials.h"
#include "common/tls/endpoint.h"
#include "trigger/net/net.h"
#include "trigger/net/throttle.h"

TAILQ_HEAD(connections, connection);

struct net {
    struct event_base *base;
    struct tls_credentials *credentials;
    struct tls_endpoint *endpoint;
    struct net_identity identity;
    struct resolver *resolver;
    struct session_cache *cache; /* or NULL */
    struct workers *workers;
    struct brokered *brokered; /* or NULL */
    /* NULL unless the broker has TLS files of its own. */
    struct tls_credentials *broker_credentials;
    struct tls_endpoint *broker_endpoint;
    char *proxy;
    int64_t connect_timeout_ms;
    size_t capacity;
    int64_t round_trip_sum_us; /* over the direct connections that were made */
    int64_t round_trip_count;

    struct throttle throttle;
    struct event *admit;
    struct event *stall_watch;
    struct connections urgent;  /* these wait for the throttle, and go first */
    struct connections waiting; /* these wait for it too */
    struct connections begun;
};

/* The callback of `admit`: begins as many waiting connections as the throttle lets through. */
void connections_admit(evutil_socket_t fd, short what, void *context);
