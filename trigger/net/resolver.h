/*
 * Names to addresses, by getaddrinfo() as for ssh. That call can hang for good and cannot be
 * cancelled, so each one gets a thread in a helper process, which can be killed.
 */
#pragma once

#include <event2/event.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"

#define ADDRESSES_MAX 16
/* How many lookups share a helper, and so one of the tool's descriptors. */
#define LOOKUPS_PER_HELPER 256

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

/* In the system's order of preference, but with the two families taking turns. No port is set. */
struct addresses {
    union socket_address items[ADDRESSES_MAX];
    size_t count;
};

struct resolver;
struct lookup;

/* The lookup is gone by now. `cause` is set when `found` is NULL. */
typedef void lookup_done(void *context, const struct addresses *found, const char *cause);

/* Whether `name` is an address itself. Never waits. */
bool resolve_numeric(const char *name, struct addresses *found);

struct resolver *resolver_new(struct event_base *base);
/* Cancel every lookup first. */
void resolver_free(struct resolver *resolver);

struct lookup *lookup_start(struct resolver *resolver, const char *name, lookup_done *done,
                            void *context, struct error *error);
void lookup_cancel(struct lookup *lookup);
