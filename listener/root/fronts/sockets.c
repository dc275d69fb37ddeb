#include "listener/root/fronts/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/address.h"
#include "common/base/units.h"
#include "listener/ipc/limits.h"
#include "listener/root/system/log.h"

#define SYSTEMD_FIRST_FD 3
#define BACKLOG 4096
#define KEEPALIVE_IDLE_S 30
#define KEEPALIVE_INTERVAL_S 10
#define KEEPALIVE_PROBES 3
/* The front of a warden that was just killed holds the port for a moment longer. */
#define BIND_TRIES 50
#define BIND_PAUSE_MS 20

socklen_t sockets_address_size(const union socket_address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->ipv4 : sizeof address->ipv6;
}

static char *describe(const union socket_address *address)
{
    struct in6_addr host = address_of(&address->any);
    if (address->any.sa_family == AF_INET)
        return xasprintf("%s:%d", address_format(&host).text, ntohs(address->ipv4.sin_port));
    char zone[IF_NAMESIZE] = "";
    if (address->ipv6.sin6_scope_id)
        if_indextoname(address->ipv6.sin6_scope_id, zone);
    return xasprintf("[%s%s%s]:%d", address_format(&host).text, *zone ? "%" : "", zone,
                     ntohs(address->ipv6.sin6_port));
}

static struct listening *find(const struct sockets *sockets, const union socket_address *address)
{
    for (size_t at = 0; at < sockets->count; at++)
        if (memcmp(&sockets->items[at].address, address, sockets_address_size(address)) == 0)
            return &sockets->items[at];
    return NULL;
}

static void want(struct sockets *wanted, struct in6_addr host, uint32_t zone, int port,
                 bool optional)
{
    union socket_address address;
    memset(&address, 0, sizeof address);
    if (IN6_IS_ADDR_V4MAPPED(&host)) {
        address.ipv4.sin_family = AF_INET;
        address.ipv4.sin_port = htons((uint16_t)port);
        address.ipv4.sin_addr.s_addr = host.s6_addr32[3];
    } else {
        address.ipv6.sin6_family = AF_INET6;
        address.ipv6.sin6_port = htons((uint16_t)port);
        address.ipv6.sin6_addr = host;
        address.ipv6.sin6_scope_id = zone;
    }
    if (!find(wanted, &address))
        *ARRAY_PUSH(wanted->items, wanted->count) =
            (struct listening){.address = address, .optional = optional, .fd = -1};
}

static bool want_item(struct sockets *wanted, const char *item, struct error *error)
{
    struct listen_address address;
    if (!listen_parse(item, &address, error))
        return false;
    if (address.everywhere)
        address_parse("0.0.0.0", &address.host);
    /* A zone is an interface's name or its number. */
    int64_t zone = *address.zone ? if_nametoindex(address.zone) : 0;
    if (!zone && *address.zone && !units_number(address.zone, 1, INT32_MAX, &zone, error))
        return error_set(error, "cannot listen on %s: there is no such interface", item);
    if (!zone && IN6_IS_ADDR_LINKLOCAL(&address.host))
        return error_set(error, "cannot listen on %s: name its interface, as in fe80::1%%eth0",
                         item);
    want(wanted, address.host, (uint32_t)zone, address.port, false);
    if (address.everywhere)
        want(wanted, in6addr_any, 0, address.port, true);
    return true;
}

bool sockets_parse(const struct strlist *listen, struct sockets *wanted, struct error *error)
{
    *wanted = (struct sockets){0};
    if (!listen->count)
        return want_item(wanted, "*", error);
    if (listen_is_none(listen))
        return true;
    for (size_t at = 0; at < listen->count; at++)
        if (!want_item(wanted, listen->items[at], error))
            return false;
    return wanted->count <= FRONT_SOCKETS_MAX ||
           error_set(error, "listen names more than %d sockets", FRONT_SOCKETS_MAX);
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

/* Accepted sockets inherit these, which saves the front as many calls for each. */
static void tune(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
}

static int bind_once(const union socket_address *address, bool shared)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(fd, SOL_SOCKET, SO_REUSEPORT, shared);
    if (address->any.sa_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    tune(fd);
    if (bind(fd, &address->any, sockets_address_size(address)) == 0 && listen(fd, BACKLOG) == 0) {
        set_option(fd, SOL_SOCKET, SO_REUSEPORT, 0);
        return fd;
    }
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

/* When *:8139 becomes 127.0.0.1:8139, our own old socket holds the port until it is closed. */
static int bind_beside_own(const struct sockets *current, const union socket_address *address)
{
    for (size_t at = 0; at < current->count; at++)
        set_option(current->items[at].fd, SOL_SOCKET, SO_REUSEPORT, 1);
    int fd = bind_once(address, true);
    int cause = errno;
    for (size_t at = 0; at < current->count; at++)
        set_option(current->items[at].fd, SOL_SOCKET, SO_REUSEPORT, 0);
    errno = cause;
    return fd;
}

static bool bind_one(const struct sockets *current, struct listening *item, struct error *error)
{
    item->fd = bind_once(&item->address, false);
    if (item->fd < 0 && errno == EADDRINUSE && current->count)
        item->fd = bind_beside_own(current, &item->address);
    for (int tries = 0;
         item->fd < 0 && errno == EADDRINUSE && !current->count && tries < BIND_TRIES; tries++) {
        poll(NULL, 0, BIND_PAUSE_MS);
        item->fd = bind_once(&item->address, false);
    }
    if (item->fd >= 0 || (item->optional && (errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL)))
        return true;
    int cause = errno;
    char *name = describe(&item->address);
    error_set(error, "cannot listen on %s: %s", name, strerror(cause));
    free(name);
    return false;
}

/* Frees `sockets`, closing those that `kept` does not have. Whether there were any. */
static bool close_all_but(struct sockets *sockets, const struct sockets *kept)
{
    bool closed = false;
    for (size_t at = 0; at < sockets->count; at++) {
        if (sockets->items[at].fd < 0 || find(kept, &sockets->items[at].address))
            continue;
        close(sockets->items[at].fd);
        closed = true;
    }
    free(sockets->items);
    return closed;
}

static bool check_inherited(const struct sockets *current, struct error *error)
{
    if (current->count > FRONT_SOCKETS_MAX)
        return error_set(error, "was given more than %d sockets", FRONT_SOCKETS_MAX);
    for (size_t at = 0; at < current->count; at++)
        if (current->items[at].address.any.sa_family == AF_UNSPEC)
            return error_set(error, "was given a socket that is not a listening TCP socket: use "
                                    "Accept=no with systemd, and \"wait\" with inetd");
    return true;
}

bool sockets_update(struct sockets *current, const struct strlist *listen, bool *changed,
                    struct error *error)
{
    if (current->inherited)
        return check_inherited(current, error);
    struct sockets wanted;
    struct sockets next = {0};
    bool added = false;
    bool ok = sockets_parse(listen, &wanted, error);
    for (size_t at = 0; ok && at < wanted.count; at++) {
        const struct listening *kept = find(current, &wanted.items[at].address);
        struct listening item = kept ? *kept : wanted.items[at];
        ok = kept || bind_one(current, &item, error);
        if (item.fd >= 0)
            *ARRAY_PUSH(next.items, next.count) = item;
        added |= !kept && item.fd >= 0;
    }
    free(wanted.items);
    if (!ok) {
        close_all_but(&next, current);
        return false;
    }
    *changed = close_all_but(current, &next) || added;
    *current = next;
    return true;
}

void sockets_announce(struct sockets *current)
{
    for (size_t at = 0; at < current->count; at++) {
        if (current->items[at].announced)
            continue;
        char *name = describe(&current->items[at].address);
        log_info("listening on %s", name);
        free(name);
        current->items[at].announced = true;
    }
}

void sockets_close(struct sockets *current)
{
    close_all_but(current, &(struct sockets){0});
    *current = (struct sockets){0};
}

static int option_of(int fd, int name)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

static bool is_tcp(int fd)
{
    int family = option_of(fd, SO_DOMAIN);
    return (family == AF_INET || family == AF_INET6) && option_of(fd, SO_TYPE) == SOCK_STREAM;
}

/* One that is of no use is kept without an address, for sockets_update() to complain of. */
static void inherit(struct sockets *current, int fd)
{
    struct listening *item = ARRAY_PUSH(current->items, current->count);
    item->fd = fd;
    current->inherited = true;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    if (!is_tcp(fd) || !option_of(fd, SO_ACCEPTCONN))
        return;
    getsockname(fd, &item->address.any, &(socklen_t){sizeof item->address});
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
    tune(fd);
}

static void inherit_from_systemd(struct sockets *current)
{
    const char *pid = getenv("LISTEN_PID");
    const char *fds = getenv("LISTEN_FDS");
    struct error ignored;
    int64_t number;
    int64_t count;
    if (pid && fds && units_number(pid, getpid(), getpid(), &number, &ignored) &&
        units_number(fds, 1, UINT16_MAX, &count, &ignored))
        for (int at = 0; at < count; at++)
            inherit(current, SYSTEMD_FIRST_FD + at);
    unsetenv("LISTEN_PID");
    unsetenv("LISTEN_FDS");
    unsetenv("LISTEN_FDNAMES");
}

/* inetd puts the socket on stdout and stderr as well, where the log must not go. */
static void inherit_from_inetd(struct sockets *current)
{
    struct stat socket;
    if (!is_tcp(STDIN_FILENO) || !option_of(STDIN_FILENO, SO_ACCEPTCONN) ||
        fstat(STDIN_FILENO, &socket) != 0)
        return;
    inherit(current, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, SYSTEMD_FIRST_FD));
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (null < 0)
        return;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat other;
        if (fstat(fd, &other) == 0 && other.st_dev == socket.st_dev &&
            other.st_ino == socket.st_ino)
            dup2(null, fd);
    }
    close(null);
}

void sockets_inherit(struct sockets *current)
{
    inherit_from_systemd(current);
    if (!current->inherited)
        inherit_from_inetd(current);
}
