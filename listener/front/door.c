#include "listener/front/door.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "listener/front/connection.h"
#include "listener/ipc/limits.h"

/* Enough to keep a flood from filling the backlog, and too few to flush the lobby in one turn. */
#define ACCEPTS_PER_TURN (LOBBY_SOURCE_MAX / 4)
#define REST_MS 100

static struct {
    const struct front_setup *setup;
    struct event *sockets[FRONT_SOCKETS_MAX];
    size_t socket_count;
    struct event *rest;
} door;

static bool is_allowed(const struct in6_addr *address)
{
    for (size_t at = 0; at < door.setup->network_count; at++)
        if (network_contains(&door.setup->allow_from[at], address))
            return true;
    return door.setup->network_count == 0;
}

static void on_rested(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
    for (size_t at = 0; at < door.socket_count; at++)
        event_add(door.sockets[at], NULL);
}

/* A socket that cannot be accepted from stays readable, and would spin the loop. */
static void rest(void)
{
    struct timeval span = clock_timeval(REST_MS);
    for (size_t at = 0; at < door.socket_count; at++)
        event_del(door.sockets[at]);
    event_add(door.rest, &span);
}

static bool accept_one(int socket)
{
    struct sockaddr_storage peer = {0};
    socklen_t size = sizeof peer;
    int fd = accept4(socket, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return errno == ECONNABORTED;
    struct in6_addr address = address_of((const struct sockaddr *)&peer);
    if (is_allowed(&address)) {
        connection_open(fd, &address);
    } else {
        close(fd);
        connection_report(&address, "that address is not in allow_from");
    }
    return true;
}

static void on_knock(evutil_socket_t socket, UNUSED short what, UNUSED void *context)
{
    size_t accepted = 0;
    while (accepted < ACCEPTS_PER_TURN && accept_one(socket))
        accepted++;
    /* Only the first failure counts: EMFILE comes whether or not anyone else is waiting. */
    if (accepted || errno == EAGAIN)
        return;
    if (!((errno == EMFILE || errno == ENFILE) && connections_make_room()))
        rest();
}

void door_open(struct event_base *base, const struct front_setup *setup)
{
    door.setup = setup;
    door.rest = evtimer_new(base, on_rested, NULL);
    door.socket_count = setup->socket_count;
    for (size_t at = 0; at < door.socket_count; at++)
        door.sockets[at] =
            event_new(base, FRONT_FD_SOCKETS + (int)at, EV_READ | EV_PERSIST, on_knock, NULL);
    on_rested(-1, 0, NULL);
}

void door_close(void)
{
    for (size_t at = 0; at < door.socket_count; at++) {
        event_free(door.sockets[at]);
        close(FRONT_FD_SOCKETS + (int)at);
    }
    door.socket_count = 0;
}
