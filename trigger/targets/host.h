/*
 * One node to be contacted. Connect to host_address() on `port`, through `proxy` if there is one,
 * and require the certificate to match host_certname(). Neither ever has a port or brackets.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

enum via {
    VIA_UNSTATED, /* and so direct */
    VIA_DIRECT,
    VIA_BROKER, /* under host_certname(); the address, the port and the proxy play no part */
};

struct host {
    /*
     * What reports show and what pastes back in as a target: in lower case, completed with the
     * domain, and with a port if one was typed ("web01:8140", "[::1]:8140"). It never has a slash
     * or a blank and never starts with a dot or a dash, so it is safe as a file name.
     */
    char *name;
    char *address;  /* a DNS name or a numeric address; NULL means `name` */
    char *certname; /* NULL means `name`, never `address` */
    char *proxy;    /* from the inventory, as written there and not yet checked; or NULL */
    char *problem;  /* a fault in its variables, for which it must not be tried; or NULL */
    int port;       /* always set */
    enum via via;
    /* Unless 0, the only one of the node's clones that may be sent this job. It is never copied. */
    uint64_t instance;
};

/* Owns its hosts and their strings. Start from {0}. */
struct hosts {
    struct host *items;
    size_t count;
};

const char *host_address(const struct host *host);
const char *host_certname(const struct host *host);
/* "direct" or "broker"; NULL for VIA_UNSTATED. */
const char *via_name(enum via via);
bool via_parse(const char *text, enum via *via, struct error *error);
void host_free(struct host *host);

/* Appends a copy. */
void hosts_add(struct hosts *hosts, const struct host *host);
void hosts_free(struct hosts *hosts);
