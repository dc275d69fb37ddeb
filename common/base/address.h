/* Numeric addresses and networks. Nothing here asks DNS or NSS. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "common/base/error.h"

/* An IPv4 address is always held IPv4-mapped, so one rule covers both ways a peer can arrive. */
struct network {
    struct in6_addr address;
    int bits;
};

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

bool address_parse(const char *text, struct in6_addr *address);
/* Also "fe80::1%eth0". `zone` then points at "eth0" in `text`, and otherwise at "". */
bool address_parse_zoned(const char *text, struct in6_addr *address, const char **zone);
struct in6_addr address_of(const struct sockaddr *peer);
struct address_text address_format(const struct in6_addr *address);
/*
 * Splits "host", "host:8139", "::1", "[::1]" or "[::1]:8139". The caller frees `host`. Without a
 * port, `port` keeps its value.
 */
bool address_split(const char *text, char **host, int *port, struct error *error);

/* "192.0.2.7", "192.0.2.0/24" or "2001:db8::/32" */
bool network_parse(const char *text, struct network *network, struct error *error);
bool network_contains(const struct network *network, const struct in6_addr *address);
