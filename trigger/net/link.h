/*
 * TLS to one node over a connected socket. All that happens to it is told as messages, so that its
 * owner need not care whether it lives in the tool or in a worker.
 */
#pragma once

#include "common/tls/endpoint.h"
#include "trigger/net/helper.h"

enum link_trait {
    LINK_RESUMED = 1 << 0,
    LINK_HAS_ALPN = 1 << 1,
};

enum link_event {
    LINK_OPEN,    /* number: enum link_trait bits; bytes: a description for people */
    LINK_SESSION, /* number: until when it is valid; bytes: a session worth keeping */
    LINK_LINE,    /* bytes */
    LINK_DRAINED,
    LINK_END, /* number: an enum link_end; bytes: the cause. The owner frees the link */
};

enum link_end {
    LINK_UNUSED,   /* it broke before a byte of ours was sent */
    LINK_REFUSED,  /* we refused the node's certificate */
    LINK_REJECTED, /* the node refused ours */
    LINK_DROPPED,
    LINK_OVERLONG,
    LINK_CLOSED,
};

struct link;

/* All is copied. */
struct link_setup {
    int fd; /* taken over */
    const char *certname;
    const char *session; /* to resume, unless its length is 0 */
    size_t session_length;
    /* May free the link, except for LINK_SESSION. */
    void (*on_event)(void *context, const struct message *event);
    void *context;
};

struct link *link_open(struct event_base *base, struct tls_endpoint *endpoint,
                       const struct link_setup *setup);
void link_send(struct link *link, const char *bytes, size_t length);
void link_free(struct link *link);
