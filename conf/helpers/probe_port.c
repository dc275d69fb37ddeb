/*
 * probe-port PORT [PATH HOST STATUS]: whether this node accepts a connection on a TCP port and,
 * with a PATH, answers an HTTP GET with a status that starts with STATUS. For the stock action
 * "health". The addresses come from the kernel, never from the caller, and HOST is only a header.
 * Of the answer, only the three digits of its status are passed on.
 */
#include <err.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/units.h"

#define CONNECT_SECONDS 2
#define PATIENCE_SECONDS 10

/* A connected socket, or -1 with errno. */
static int connect_to(struct sockaddr *address, int port)
{
    bool is_v4 = address->sa_family == AF_INET;
    socklen_t size = is_v4 ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    int fd = socket(address->sa_family, SOCK_STREAM, 0);
    struct timeval limit = {.tv_sec = CONNECT_SECONDS};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) != 0)
        return -1;
    if (is_v4)
        ((struct sockaddr_in *)address)->sin_port = htons((uint16_t)port);
    else
        ((struct sockaddr_in6 *)address)->sin6_port = htons((uint16_t)port);
    if (connect(fd, address, size) == 0)
        return fd;
    int cause = errno == EINPROGRESS ? ETIMEDOUT : errno;
    close(fd);
    errno = cause;
    return -1;
}

/*
 * A service may listen on one address only, so each is tried; the kernel lists loopback first. An
 * interface that is down is left out: Kubernetes keeps addresses there that lead to other nodes.
 */
static int connect_to_self(int port, int64_t deadline_ms)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        err(1, "cannot list this node's addresses");
    int fd = -1;
    int cause = ECONNREFUSED;
    for (struct ifaddrs *at = all; at && fd < 0 && clock_steady_ms() < deadline_ms;
         at = at->ifa_next) {
        int family = at->ifa_addr ? at->ifa_addr->sa_family : AF_UNSPEC;
        if (!(at->ifa_flags & IFF_UP) || (family != AF_INET && family != AF_INET6))
            continue;
        fd = connect_to(at->ifa_addr, port);
        if (fd < 0 && errno == ETIMEDOUT)
            cause = errno;
    }
    freeifaddrs(all);
    if (fd < 0)
        errx(1, "port %d accepts no connection: %s", port, strerror(cause));
    return fd;
}

/* One byte of the answer. The deadline covers all of it, so a trickle cannot hold the probe. */
static char read_byte(int fd, int port, int64_t deadline_ms)
{
    struct pollfd wait = {.fd = fd, .events = POLLIN};
    int64_t left_ms = deadline_ms - clock_steady_ms();
    if (left_ms <= 0 || poll(&wait, 1, (int)left_ms) != 1)
        errx(1, "port %d gave no answer within %d seconds", port, PATIENCE_SECONDS);
    char byte;
    if (read(fd, &byte, 1) != 1)
        errx(1, "port %d closed without an HTTP answer", port);
    return byte;
}

/* Interim answers, such as 103, are skipped up to their empty line. */
static void read_status(int fd, int port, int64_t deadline_ms, char status[4])
{
    for (;;) {
        char start[sizeof "HTTP/1.1 200"] = "";
        for (size_t i = 0; i < sizeof start - 1; i++)
            start[i] = read_byte(fd, port, deadline_ms);
        const char *digits = start + strlen("HTTP/1.1 ");
        if (!text_starts(start, "HTTP/1.") || strspn(digits, TEXT_DIGITS) != 3)
            errx(1, "port %d does not speak plain HTTP", port);
        memcpy(status, digits, 4);
        if (status[0] != '1')
            return;
        for (int breaks = 0; breaks < 2;) {
            char byte = read_byte(fd, port, deadline_ms);
            breaks = byte == '\n' ? breaks + 1 : byte == '\r' ? breaks : 0;
        }
    }
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 5)
        errx(2, "usage: probe-port PORT [PATH HOST STATUS]");
    int64_t number;
    struct error error;
    if (!units_number(argv[1], 1, UINT16_MAX, &number, &error))
        errx(1, "port: %s", error.text);
    int port = (int)number;
    int64_t deadline_ms = clock_steady_ms() + PATIENCE_SECONDS * SECOND_MS;
    int fd = connect_to_self(port, deadline_ms);
    if (argc == 2) {
        printf("port %d accepts connections\n", port);
        return 0;
    }

    const char *path = argv[2];
    signal(SIGPIPE, SIG_IGN);
    if (dprintf(fd, "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: rouse\r\nConnection: close\r\n\r\n",
                path, argv[3]) < 0)
        err(1, "port %d took no request", port);
    char status[4];
    read_status(fd, port, deadline_ms, status);
    if (!text_starts(status, argv[4]))
        errx(1, "%s on port %d answers %s", path, port, status);
    printf("%s on port %d answers %s\n", path, port, status);
    return 0;
}
