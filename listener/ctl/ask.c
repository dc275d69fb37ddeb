#include "listener/ctl/ask.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/protocol/wire.h"
#include "listener/root/config/ownership.h"
#include "listener/root/fronts/control.h"
#include "listener/root/fronts/sockets.h"

#define WAKE_DEADLINE_MS (10 * SECOND_MS)
#define WAKE_PAUSE_MS 20

/* Under /dev/shm, another account could have made it, to pose as the listener. */
static bool runtime_dir_is_trusted(const struct fronts_settings *settings)
{
    struct stat state;
    struct error ignored;
    uid_t owner = stat(settings->state_dir, &state) == 0 ? state.st_uid : 0;
    return ownership_check_for(settings->runtime_dir, owner, &ignored);
}

/* After a failure, errno is EACCES if either place was forbidden. */
static int dial(const struct fronts_settings *settings)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || control_reach(fd, settings->state_dir, false))
        return fd;
    int cause = errno;
    if (runtime_dir_is_trusted(settings) && control_reach(fd, settings->runtime_dir, false))
        return fd;
    cause = errno == EACCES ? EACCES : cause;
    close(fd);
    errno = cause;
    return -1;
}

static int connect_to(union socket_address address)
{
    if (address.any.sa_family == AF_INET && address.ipv4.sin_addr.s_addr == htonl(INADDR_ANY))
        address.ipv4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (address.any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address.ipv6.sin6_addr))
        address.ipv6.sin6_addr = in6addr_loopback;
    int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    struct timeval deadline = clock_timeval(WAKE_DEADLINE_MS);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &deadline, sizeof deadline);
    if (connect(fd, &address.any, sockets_address_size(&address)) == 0)
        return fd;
    close(fd);
    return -1;
}

/* A connection to its port makes systemd or inetd start the listener. */
static int wake(const struct fronts_settings *settings)
{
    struct sockets wanted;
    struct error ignored;
    int waker = -1;
    if (sockets_parse(&settings->listen, &wanted, &ignored))
        for (size_t at = 0; at < wanted.count && waker < 0; at++)
            waker = connect_to(wanted.items[at].address);
    free(wanted.items);
    if (waker < 0)
        return -1;
    int fd;
    int64_t due_ms = clock_steady_ms() + WAKE_DEADLINE_MS;
    while ((fd = dial(settings)) < 0 && clock_steady_ms() < due_ms)
        poll(NULL, 0, WAKE_PAUSE_MS);
    close(waker);
    return fd;
}

static bool read_last_reply(int fd, struct reply *last, struct error *error)
{
    struct buffer in = {0};
    bool ok = false;
    char chunk[4096];
    ssize_t got;
    error_set(error, "the listener closed the connection without an answer");
    while (in.length < WIRE_REPLY_MAX &&
           (got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk))) > 0) {
        buffer_add(&in, chunk, (size_t)got);
        for (const char *newline; (newline = memchr(in.data, '\n', in.length));) {
            size_t length = (size_t)(newline - in.data);
            reply_free(last);
            ok = reply_parse(last, in.data, length, error) ||
                 error_set(error, "the listener sent %s", error->text);
            buffer_drop(&in, length + 1);
        }
    }
    buffer_free(&in);
    return ok;
}

bool ask_listener(const struct fronts_settings *settings, const struct request *request,
                  struct reply *last, struct error *error)
{
    *last = (struct reply){0};
    int fd = dial(settings);
    if (fd < 0 && errno == EACCES)
        return error_set(error, "only root or its owner may ask the listener of %s",
                         settings->state_dir);
    if (fd < 0 && (fd = wake(settings)) < 0)
        return error_set(error, "no listener is running on %s", settings->state_dir);
    struct buffer line = {0};
    request_format(&line, request);
    bool ok = false;
    if (line.length > WIRE_REQUEST_MAX)
        error_set(error, "the request is longer than the limit of %zu bytes", WIRE_REQUEST_MAX);
    else if (send(fd, line.data, line.length, MSG_NOSIGNAL) < 0)
        error_errno(error, "the listener did not take the request");
    else
        ok = read_last_reply(fd, last, error);
    buffer_free(&line);
    close(fd);
    return ok;
}
