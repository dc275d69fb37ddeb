#include "listener/front/accept.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "listener/front/connection.h"
#include "listener/front/limits.h"

/* Enough to keep a flood from filling the backlog, and too few to evict all who wait. */
#define ACCEPTS_PER_TURN (PENDING_SOURCE_MAX / 4)
#define PAUSE_MS 100

static struct {
    const struct front_setup *setup;
    struct event *sockets[FRONT_SOCKETS_MAX];
    size_t socket_count;
    struct event *resume;
} acceptor;

static bool is_allowed(const struct in6_addr *address)
{
    for (size_t at = 0; at < acceptor.setup->network_count; at++)
        if (network_contains(&acceptor.setup->allow_from[at], address))
            return true;
    return acceptor.setup->allows_anyone;
}

static void on_resume(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
    for (size_t at = 0; at < acceptor.socket_count; at++)
        event_add(acceptor.sockets[at], NULL);
}

/* A socket that cannot be accepted from stays readable, and would spin the loop. */
static void pause_accepting(void)
{
    struct timeval span = clock_timeval(PAUSE_MS);
    for (size_t at = 0; at < acceptor.socket_count; at++)
        event_del(acceptor.sockets[at]);
    event_add(acceptor.resume, &span);
}

static bool accept_one(int socket)
{
    struct sockaddr_storage peer = {0};
    socklen_t size = sizeof peer;
    int fd = accept4(socket, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return errno == ECONNABORTED;
    struct in6_addr address = address_of((const struct sockaddr *)&peer);
    struct origin origin = {address, address_format(&address)};
    if (is_allowed(&address)) {
        connection_open(fd, &origin);
    } else {
        close(fd);
        connection_report(&origin, "that address is not in allow_from");
    }
    return true;
}

static void on_connection(evutil_socket_t socket, UNUSED short what, UNUSED void *context)
{
    size_t accepted = 0;
    while (accepted < ACCEPTS_PER_TURN && accept_one(socket))
        accepted++;
    /* Only the first failure counts: EMFILE comes whether or not anyone else is waiting. */
    if (accepted || errno == EAGAIN)
        return;
    if (!((errno == EMFILE || errno == ENFILE) && connections_make_room()))
        pause_accepting();
}

void accept_start(struct event_base *base, const struct front_setup *setup)
{
    acceptor.setup = setup;
    acceptor.resume = evtimer_new(base, on_resume, NULL);
    acceptor.socket_count = setup->socket_count;
    for (size_t at = 0; at < acceptor.socket_count; at++)
        acceptor.sockets[at] =
            event_new(base, FRONT_FD_SOCKETS + (int)at, EV_READ | EV_PERSIST, on_connection, NULL);
    on_resume(-1, 0, NULL);
}

void accept_stop(void)
{
    for (size_t at = 0; at < acceptor.socket_count; at++) {
        event_free(acceptor.sockets[at]);
        close(FRONT_FD_SOCKETS + (int)at);
    }
    acceptor.socket_count = 0;
}
