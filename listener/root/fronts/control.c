#include "listener/root/fronts/control.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "listener/ipc/limits.h"
#include "listener/root/fronts/client.h"

#define CONTROL_NAME "control"
#define CONTROL_CLIENTS_MAX 128
#define REST_MS 100

struct local {
    struct client client; /* first, so that a client is its local */
    LIST_ENTRY(local) link;
    int fd;
    struct event *readable;
    struct event *writable;
    struct buffer in;
    struct buffer out;
    bool asked;
    bool ended;
};

static struct {
    const struct gateway_handler *handler;
    char *path;
    struct event *knock;
    struct event *rest;
    LIST_HEAD(, local) clients;
    size_t count;
} control;

bool control_reach(int fd, const char *directory, bool bind_it)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = sizeof address.sun_path;
    int shortcut = -1;
    if ((size_t)snprintf(address.sun_path, size, "%s/" CONTROL_NAME, directory) >= size) {
        shortcut = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (shortcut < 0)
            return false;
        snprintf(address.sun_path, size, "/proc/self/fd/%d/" CONTROL_NAME, shortcut);
    }
    const struct sockaddr *any = (const struct sockaddr *)&address;
    bool ok = (bind_it ? bind(fd, any, sizeof address) : connect(fd, any, sizeof address)) == 0;
    int cause = errno;
    if (shortcut >= 0)
        close(shortcut);
    errno = cause;
    return ok;
}

static void drop(struct local *local)
{
    LIST_REMOVE(local, link);
    control.count--;
    client_note_gone(&local->client);
    event_free(local->readable);
    event_free(local->writable);
    close(local->fd);
    buffer_free(&local->in);
    buffer_free(&local->out);
    free(local);
    control.handler->on_change();
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    struct local *local = context;
    struct buffer *out = &local->out;
    ssize_t sent = out->length ? send(fd, out->data, out->length, MSG_NOSIGNAL) : 0;
    if (sent > 0) {
        buffer_drop(out, (size_t)sent);
        client_note_sent(&local->client, (size_t)sent);
    } else if (out->length && (what == EV_TIMEOUT || errno != EAGAIN)) {
        drop(local);
        return;
    }
    struct timeval deadline = clock_timeval(STALLED_READER_DEADLINE_MS);
    if (out->length)
        event_add(local->writable, &deadline);
    else if (local->ended)
        drop(local);
}

static void send_bytes(struct client *client, const char *bytes, size_t length)
{
    struct local *local = (struct local *)client;
    buffer_add(&local->out, bytes, length);
    event_active(local->writable, EV_WRITE, 0);
}

static void want_line(struct client *client)
{
    event_active(((struct local *)client)->readable, EV_READ, 0);
}

static void end(struct client *client)
{
    struct local *local = (struct local *)client;
    local->ended = true;
    event_del(local->readable);
    event_active(local->writable, EV_WRITE, 0);
}

static void pass_line(struct local *local, size_t length)
{
    bool first = !local->asked;
    local->asked = true;
    local->in.data[length] = '\0';
    if (first)
        control.handler->on_request(&local->client, local->in.data, length);
    else
        client_note_line(&local->client, local->in.data, length);
    buffer_drop(&local->in, length + 1);
}

/* Runs only while a line is wanted. */
static void on_readable(evutil_socket_t fd, short what, void *context)
{
    struct local *local = context;
    struct buffer *in = &local->in;
    char chunk[2048];
    size_t room = WIRE_REQUEST_MAX - in->length;
    ssize_t got = recv(fd, chunk, room < sizeof chunk ? room : sizeof chunk, 0);
    bool more = got > 0 || (got < 0 && errno == EAGAIN && what != EV_TIMEOUT);
    if (got > 0)
        buffer_add(in, chunk, (size_t)got);
    const char *newline = in->length ? memchr(in->data, '\n', in->length) : NULL;
    struct timeval deadline = clock_timeval(LINE_DEADLINE_MS);
    if (newline)
        pass_line(local, (size_t)(newline - in->data));
    else if (more && in->length < WIRE_REQUEST_MAX)
        event_add(local->readable, &deadline);
    else
        drop(local);
}

static bool is_owner(int fd)
{
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}

static void on_rested(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
    event_add(control.knock, NULL);
}

static void on_knock(evutil_socket_t socket, UNUSED short what, void *base)
{
    static const struct client_transport transport = {send_bytes, want_line, end};
    int fd = control.count < CONTROL_CLIENTS_MAX
                 ? accept4(socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)
                 : -1;
    if (fd < 0) {
        /* The socket stays readable, and would spin the loop. */
        struct timeval span = clock_timeval(REST_MS);
        event_del(control.knock);
        event_add(control.rest, &span);
        return;
    }
    if (!is_owner(fd)) {
        close(fd);
        return;
    }
    struct local *local = xcalloc(1, sizeof *local);
    local->client.transport = &transport;
    local->client.caller = (struct caller){.name = "local", .local = true};
    local->fd = fd;
    local->readable = event_new(base, fd, EV_READ, on_readable, local);
    local->writable = event_new(base, fd, EV_WRITE, on_writable, local);
    LIST_INSERT_HEAD(&control.clients, local, link);
    control.count++;
    want_line(&local->client);
    control.handler->on_change();
}

/* The warden holds the lock on its directories, so a socket that is there already is stale. */
static bool bind_in(int fd, const char *directory, struct error *error)
{
    char *path = xasprintf("%s/" CONTROL_NAME, directory);
    unlink(path);
    if (control_reach(fd, directory, true) && listen(fd, CONTROL_CLIENTS_MAX) == 0) {
        control.path = path;
        return true;
    }
    error_errno(error, "cannot make the control socket %s", path);
    free(path);
    return false;
}

bool control_start(struct event_base *base, const struct gateway_settings *settings,
                   const struct gateway_handler *handler, struct error *error)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return error_errno(error, "cannot make the control socket");
    fchmod(fd, 0600); /* bind() gives the file this mode */
    if (!bind_in(fd, settings->state_dir, error) &&
        !(directory_make(settings->runtime_dir, 0700, error) &&
          bind_in(fd, settings->runtime_dir, error))) {
        close(fd);
        return false;
    }
    control.handler = handler;
    control.knock = event_new(base, fd, EV_READ | EV_PERSIST, on_knock, base);
    control.rest = evtimer_new(base, on_rested, NULL);
    event_add(control.knock, NULL);
    return true;
}

bool control_is_idle(void)
{
    return !control.count;
}

void control_stop(void)
{
    if (!control.path)
        return;
    unlink(control.path);
    free(control.path);
    control.path = NULL;
    int fd = event_get_fd(control.knock);
    event_free(control.knock);
    event_free(control.rest);
    close(fd);
    for (struct local *local = LIST_FIRST(&control.clients), *next; local; local = next) {
        next = LIST_NEXT(local, link);
        send(local->fd, buffer_text(&local->out), local->out.length, MSG_NOSIGNAL);
        drop(local);
    }
}
