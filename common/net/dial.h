/* From a name to a connected socket: the lookup, each address in turn, and the proxy if any. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

#include "common/base/address.h"
#include "common/config/proxy.h"
#include "common/net/lookup.h"
#include "common/net/step.h"

/* The most sockets that one dial has open. */
#define DIAL_SOCKETS 2

struct dial;

/* Borrowed until the dial is freed. */
struct dial_setup {
    struct event_base *base;
    struct name_service names;
    const char *title; /* what messages call the host: "the node" */
    const char *host;
    int port;
    const struct proxy *proxy; /* or NULL */
    int64_t timeout_ms;        /* shared out among the addresses, but enforced by the owner */
    size_t skip;               /* begin that many addresses further on */
    /* May be NULL, and must not free the dial. */
    void (*on_step)(void *context, enum connection_step step, const char *detail);
    /* Hands over a non-blocking socket, or gives -1 and the cause. The owner frees the dial. */
    void (*on_done)(void *context, int fd, const char *cause);
    void *context;
};

/* May call back before it returns, which is why making a dial is a step of its own. */
struct dial *dial_new(const struct dial_setup *setup);
void dial_start(struct dial *dial);
/* The address, of the proxy if there is one, that took the connection. */
struct address_text dial_address(const struct dial *dial);
enum connection_step dial_step(const struct dial *dial);
/* What it is waiting for, to follow "timed out". */
void dial_describe(const struct dial *dial, struct error *text);
/* Accepts NULL. */
void dial_free(struct dial *dial);
