/* Names to addresses, by getaddrinfo() as for ssh. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"

#define ADDRESSES_MAX 16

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

/* Whether `name` is an address itself. Never waits. */
bool lookup_numeric(const char *name, struct addresses *found);
/* It can hang for good and cannot be cancelled, so call it in a process that can be killed. */
bool lookup_blocking(const char *name, struct addresses *found, struct error *cause);

/* One question to a name service. Each program defines it. */
struct lookup;

/* The lookup is gone by now. `cause` is set when `found` is NULL. */
typedef void lookup_done(void *context, const struct addresses *found, const char *cause);

/* How a program has names looked up without waiting. `start` calls nothing back before it returns.
 */
struct name_service {
    struct lookup *(*start)(void *self, const char *name, lookup_done *done, void *context,
                            struct error *error);
    void (*cancel)(struct lookup *lookup);
    void *self;
};
