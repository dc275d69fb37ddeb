/* What net.c and call.c share. Nothing outside trigger/net/ includes it. */
#pragma once

#include <sys/queue.h>

#include "common/tls/credentials.h"
#include "common/tls/endpoint.h"
#include "trigger/net/gate.h"
#include "trigger/net/net.h"

TAILQ_HEAD(calls, call);

struct net {
    struct event_base *base;
    struct tls_credentials *credentials;
    struct tls_endpoint *endpoint;
    struct net_identity identity;
    struct resolver *resolver;
    struct cache *cache; /* or NULL */
    struct workers *workers;
    char *proxy;
    int64_t connect_timeout_ms;
    size_t capacity;

    struct gate gate;
    struct event *admit;
    struct calls waiting; /* for the gate */
    struct calls begun;
};

/* The callback of `admit`: begins as many waiting calls as the gate lets through. */
void calls_admit(evutil_socket_t fd, short what, void *context);
