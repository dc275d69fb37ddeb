/*
 * The least that a job can cost on this machine: for each host a loopback connection, a mutual
 * handshake as rouse makes it, a line each way and one spawned command. Both ends share a process,
 * there is one such process a core, and nothing is started, parsed, decided or recorded while the
 * clock runs. Prints the seconds.
 */
#include <err.h>
#include <netinet/in.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/units.h"
#include "common/protocol/wire.h"
#include "common/tls/stream.h"

enum argument {
    CONTACT = 1,
    HOSTS,
    PROCESSES,
    CA,
    CRL,
    ADMIN_CERT,
    ADMIN_KEY,
    NODE_CERT,
    NODE_KEY,
    NODE_NAME,
    MARKS,
    COMMAND,
};

static char **arguments;
static struct event_base *base;
static struct tls_endpoint *endpoints[2];
static struct tls_stream *streams[2];
static struct buffer session;
static char *mark; /* NULL while warming up */

static struct tls_endpoint *load(enum tls_side side, enum argument cert, enum argument key)
{
    struct tls_paths paths = {
        .ca = arguments[CA], .cert = arguments[cert], .key = arguments[key], .crl = arguments[CRL]};
    struct tls_files files = {0};
    struct error error;
    struct tls_credentials *credentials =
        tls_files_read(&files, &paths, &error) ? tls_credentials_parse(&files, NULL, &error) : NULL;
    if (!credentials)
        errx(1, "%s", error.text);
    tls_files_free(&files);
    return tls_endpoint_new(credentials, side, HOUR_MS);
}

static void reap(void)
{
    int status;
    if (wait(&status) < 0 || status != 0)
        errx(1, "a child failed");
}

static void on_request(void *context UNUSED, const char *line UNUSED, size_t length UNUSED)
{
    if (mark) {
        char *command[] = {arguments[COMMAND], mark, NULL};
        posix_spawn_file_actions_t files;
        posix_spawn_file_actions_init(&files);
        posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
        if (posix_spawn(NULL, command[0], &files, NULL, command, environ) != 0)
            errx(1, "cannot start %s", command[0]);
        posix_spawn_file_actions_destroy(&files);
        reap();
    }
    tls_stream_send(streams[TLS_SERVER], "\n", 1);
}

static void on_reply(void *context UNUSED, const char *line UNUSED, size_t length UNUSED)
{
    event_base_loopbreak(base);
}

static void on_end(void *context UNUSED, enum tls_end end UNUSED, const char *cause)
{
    errx(1, "%s", cause);
}

static void open_stream(enum tls_side side, int fd)
{
    static const struct tls_stream_handler handlers[] = {
        [TLS_CLIENT] = {.on_line = on_reply, .on_end = on_end},
        [TLS_SERVER] = {.on_line = on_request, .on_end = on_end},
    };
    if (fd < 0 || evutil_make_socket_nonblocking(fd) != 0)
        err(1, "socket");
    streams[side] = tls_stream_new(&(struct tls_stream_setup){
        base, endpoints[side], fd, WIRE_REQUEST_MAX, &handlers[side], NULL, arguments[NODE_NAME],
        session.data, .session_length = session.length});
}

static void contact(int listener, const struct sockaddr_in *address)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)address, sizeof *address) != 0)
        err(1, "connect");
    open_stream(TLS_CLIENT, fd);
    open_stream(TLS_SERVER, accept4(listener, NULL, NULL, SOCK_CLOEXEC));
    tls_stream_send(streams[TLS_CLIENT], "\n", 1);
    event_base_dispatch(base);
    if (tls_stream_resumed(streams[TLS_CLIENT]) != (session.length > 0))
        errx(1, "the session was not resumed");
    if (!session.length && strcmp(arguments[CONTACT], "repeat") == 0)
        tls_stream_save_session(streams[TLS_CLIENT], &session, &(int64_t){0});
    tls_stream_free(streams[TLS_CLIENT]);
    tls_stream_free(streams[TLS_SERVER]);
}

static int listen_on_loopback(struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof *address;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)address, size) != 0 || listen(fd, 1) != 0 ||
        getsockname(fd, (struct sockaddr *)address, &size) != 0)
        err(1, "listen");
    return fd;
}

/* One contact before the clock starts fills every table and cache, and makes the session. */
static _Noreturn void work(int64_t first, int64_t step, int64_t hosts, int ready, int go)
{
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address);
    base = event_base_new();
    endpoints[TLS_CLIENT] = load(TLS_CLIENT, ADMIN_CERT, ADMIN_KEY);
    endpoints[TLS_SERVER] = load(TLS_SERVER, NODE_CERT, NODE_KEY);
    contact(listener, &address);
    close(ready);
    if (read(go, &(char){0}, 1) != 0)
        err(1, "read");
    for (int64_t host = first; host < hosts; host += step) {
        mark = xasprintf("%s/%d", arguments[MARKS], (int)host);
        contact(listener, &address);
        free(mark);
    }
    _exit(0);
}

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    int64_t hosts;
    int64_t processes;
    struct error error;
    if (argc != COMMAND + 1 || !units_number(argv[HOSTS], 1, INT32_MAX, &hosts, &error) ||
        !units_number(argv[PROCESSES], 1, hosts, &processes, &error))
        errx(2, "usage: floor first|repeat HOSTS PROCESSES CA CRL ADMIN_CERT ADMIN_KEY NODE_CERT "
                "NODE_KEY NODE_NAME MARKS COMMAND");
    arguments = argv;
    int ready[2];
    int go[2];
    if (pipe(ready) != 0 || pipe(go) != 0)
        err(1, "pipe");
    for (int64_t process = 0; process < processes; process++) {
        if (fork() == 0) {
            close(go[1]);
            work(process, processes, hosts, ready[1], go[0]);
        }
    }
    close(ready[1]);
    if (read(ready[0], &(char){0}, 1) != 0)
        err(1, "read");
    double began = now_s();
    close(go[1]);
    while (processes--)
        reap();
    printf("%f\n", now_s() - began);
    return 0;
}
