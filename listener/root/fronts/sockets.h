/* The listening sockets: bound here or inherited, and only ever passed on to a front. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "listener/root/config/fronts_settings.h"

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

struct listening {
    union socket_address address;
    bool optional; /* the IPv6 half of "every address" */
    bool announced;
    int fd;
};

struct sockets {
    struct listening *items;
    size_t count;
    bool inherited;
};

/* What `listen` asks for, with no descriptors. The caller frees `items`, even after a failure. */
bool sockets_parse(const struct strlist *listen, struct sockets *wanted, struct error *error);
socklen_t sockets_address_size(const union socket_address *address);

/* Takes over systemd's or inetd's sockets, if there are any. Start from {0}. */
void sockets_inherit(struct sockets *current);
/* Binds what is new and closes what is no longer listed. A failure changes nothing. */
bool sockets_update(struct sockets *current, const struct strlist *listen, bool *changed,
                    struct error *error);
/* Logs those that have not been logged yet. */
void sockets_announce(struct sockets *current);
void sockets_close(struct sockets *current);
