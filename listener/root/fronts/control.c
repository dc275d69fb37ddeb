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
#include "listener/root/config/ownership.h"
#include "listener/root/system/worker.h"

#define CONTROL_NAME "control"
#define CONTROL_CLIENTS_MAX 128
#define PAUSE_MS 100
#define BIND_PATIENCE_MS SECOND_MS

struct local {
    struct client client; /* first, so that a pointer to it points to this */
    LIST_ENTRY(local) link;
    struct control *control;
    int fd;
    struct event *readable;
    struct event *writable;
    struct buffer in;
    struct buffer out;
    bool ended;
};

struct control {
    const struct receiver *receiver;
    char *directory;
    struct event *acceptable;
    struct event *resume;
    LIST_HEAD(, local) clients;
    size_t count;
};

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
    local->control->count--;
    event_active(local->client.receiver->change, EV_TIMEOUT, 0);
    client_note_gone(&local->client);
    event_free(local->readable);
    event_free(local->writable);
    close(local->fd);
    buffer_free(&local->in);
    buffer_free(&local->out);
    free(local);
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

static void take_line(struct local *local, size_t length)
{
    struct client *client = &local->client;
    struct request request;
    struct error error;
    if (client->state == CLIENT_UPLOADING) {
        struct buffer bytes = {0};
        json_t *object = wire_parse(local->in.data, length, &error);
        bool ok = object && wire_get_bytes(object, &bytes);
        client_take_data(client, ok ? buffer_text(&bytes) : NULL, bytes.length);
        json_decref(object);
        buffer_free(&bytes);
    } else if (request_parse(&request, local->in.data, length, &error)) {
        client_take_request(client, &request);
    } else {
        client_take_invalid(client, error.text);
    }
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
        take_line(local, (size_t)(newline - in->data));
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

static void on_resume(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    const struct control *control = context;
    event_add(control->acceptable, NULL);
}

static void on_acceptable(evutil_socket_t socket, UNUSED short what, void *context)
{
    static const struct client_transport transport = {send_bytes, want_line, end};
    struct control *control = context;
    const struct receiver *receiver = control->receiver;
    int fd = control->count < CONTROL_CLIENTS_MAX
                 ? accept4(socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)
                 : -1;
    if (fd < 0) {
        /* The socket stays readable, and would spin the loop. */
        struct timeval span = clock_timeval(PAUSE_MS);
        event_del(control->acceptable);
        event_add(control->resume, &span);
        return;
    }
    if (!is_owner(fd)) {
        close(fd);
        return;
    }
    struct event_base *loop = event_get_base(control->acceptable);
    struct local *local = xcalloc(1, sizeof *local);
    local->client = (struct client){
        .transport = &transport, .receiver = receiver, .caller = {.name = "local", .local = true}};
    local->control = control;
    local->fd = fd;
    local->readable = event_new(loop, fd, EV_READ, on_readable, local);
    local->writable = event_new(loop, fd, EV_WRITE, on_writable, local);
    LIST_INSERT_HEAD(&control->clients, local, link);
    control->count++;
    event_active(receiver->change, EV_TIMEOUT, 0);
    if (receiver->handler.on_caller(receiver->context, &local->client))
        want_line(&local->client);
}

/* Removes the socket's file and, given a socket, makes it anew. Either can block on the disk. */
struct binding {
    struct task task;
    char *directory;
    bool make_directory;
    int fd; /* its own copy, or -1 */
    bool ok;
    struct error error;
    /* Where the result goes, if it comes in time. */
    bool *result;
    struct error *result_error;
};

/*
 * The warden holds the lock on its directories, so a socket that is there already is stale. This
 * does not listen: if it ends too late, the socket that it leaves must refuse connections.
 */
static void run_binding(struct task *task)
{
    struct binding *binding = (struct binding *)task;
    struct error *error = &binding->error;
    if (binding->make_directory && !(directory_make(binding->directory, 0700, error) &&
                                     ownership_check(binding->directory, error)))
        return;
    char *path = xasprintf("%s/" CONTROL_NAME, binding->directory);
    unlink(path);
    binding->ok = (binding->fd >= 0 && control_reach(binding->fd, binding->directory, true)) ||
                  error_errno(error, "cannot make the control socket %s", path);
    free(path);
}

static void on_bound(struct task *task, enum task_end end)
{
    const struct binding *binding = (struct binding *)task;
    *binding->result = end == TASK_DONE && binding->ok;
    if (end == TASK_DONE)
        *binding->result_error = binding->error;
    else
        error_set(binding->result_error, "writing to %s has stalled", binding->directory);
}

static void release_binding(struct task *task)
{
    struct binding *binding = (struct binding *)task;
    if (binding->fd >= 0)
        close(binding->fd);
    free(binding->directory);
    free(binding);
}

static bool rebind(int fd, const char *directory, bool make_directory, struct error *error)
{
    bool ok = false;
    struct binding *binding = xcalloc(1, sizeof *binding);
    *binding = (struct binding){
        .task = {.run = run_binding, .done = on_bound, .release = release_binding},
        .directory = xstrdup(directory),
        .make_directory = make_directory,
        .fd = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0),
        .result = &ok,
        .result_error = error,
    };
    struct worker *worker = worker_new(NULL, BIND_PATIENCE_MS, NULL, NULL);
    worker_add(worker, &binding->task);
    worker_free(worker);
    return ok;
}

/* Returns the socket, or -1. */
static int listen_in(const char *directory, bool make_directory, struct error *error)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        error_errno(error, "cannot make the control socket");
        return -1;
    }
    fchmod(fd, 0600); /* bind() gives the file this mode */
    if (rebind(fd, directory, make_directory, error) &&
        (listen(fd, CONTROL_CLIENTS_MAX) == 0 ||
         error_errno(error, "cannot listen on the control socket")))
        return fd;
    close(fd);
    return -1;
}

struct control *control_start(struct event_base *loop, const struct fronts_settings *settings,
                              const struct receiver *receiver, struct error *error)
{
    const char *directory = settings->state_dir;
    int fd = listen_in(directory, false, error);
    if (fd < 0) {
        directory = settings->runtime_dir;
        fd = listen_in(directory, true, error);
    }
    if (fd < 0)
        return NULL;
    struct control *control = xcalloc(1, sizeof *control);
    control->directory = xstrdup(directory);
    control->receiver = receiver;
    control->acceptable = event_new(loop, fd, EV_READ | EV_PERSIST, on_acceptable, control);
    control->resume = evtimer_new(loop, on_resume, control);
    event_add(control->acceptable, NULL);
    return control;
}

bool control_is_idle(const struct control *control)
{
    return !control || !control->count;
}

void control_stop(struct control *control)
{
    if (!control)
        return;
    int fd = event_get_fd(control->acceptable);
    event_free(control->acceptable);
    event_free(control->resume);
    close(fd);
    for (struct local *local = LIST_FIRST(&control->clients), *next; local; local = next) {
        next = LIST_NEXT(local, link);
        send(local->fd, buffer_text(&local->out), local->out.length, MSG_NOSIGNAL);
        drop(local);
    }
    rebind(-1, control->directory, false, &(struct error){0});
    free(control->directory);
    free(control);
}
