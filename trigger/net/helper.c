/* Both ends run the same program, so messages travel in the machine's own layout, unchecked. */
#include "trigger/net/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/buffer.h"
#include "trigger/process/background.h"

#define READ_SIZE ((size_t)64 << 10)
#define FDS_AT_ONCE 32
#define HELPER_FD 3

struct frame {
    int64_t type;
    uint64_t id;
    int64_t number;
    uint64_t length;
};

union fd_parcel {
    struct cmsghdr header;
    char space[CMSG_SPACE(FDS_AT_ONCE * sizeof(int))];
};

struct helper {
    const struct helper_role *role;
    void *context;
    pid_t pid; /* 0 in the helper */
    int fd;
    struct event *readable;
    struct event *writable;
    struct buffer in;
    struct buffer out;
    struct buffer fds; /* of int: still to send in the tool, still to take in the helper */
    bool delivering;
    bool freed;
};

static size_t fd_count(const struct helper *helper)
{
    return helper->fds.length / sizeof(int);
}

int helper_take_fd(struct helper *tool)
{
    int fd = -1;
    if (fd_count(tool)) {
        memcpy(&fd, tool->fds.data, sizeof fd);
        buffer_drop(&tool->fds, sizeof fd);
    }
    return fd;
}

static void add_frame(struct buffer *out, const struct message *message)
{
    struct frame frame = {message->type, message->id, message->number, message->length};
    buffer_add(out, &frame, sizeof frame);
    buffer_add(out, message->bytes, message->length);
    buffer_add_char(out, '\0');
}

/* Descriptors ride on the earliest bytes, so each arrives no later than the order that needs it. */
static bool send_some(struct helper *helper)
{
    size_t owed = helper->pid ? fd_count(helper) : 0;
    size_t fds = owed < FDS_AT_ONCE ? owed : FDS_AT_ONCE;
    struct iovec bytes = {helper->out.data, fds < owed ? 1 : helper->out.length};
    struct msghdr parcel = {.msg_iov = &bytes, .msg_iovlen = 1};
    union fd_parcel control = {0};
    if (fds) {
        control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(fds * sizeof(int)),
                                          .cmsg_level = SOL_SOCKET,
                                          .cmsg_type = SCM_RIGHTS};
        memcpy(control.space + CMSG_LEN(0), helper->fds.data, fds * sizeof(int));
        parcel.msg_control = &control;
        parcel.msg_controllen = CMSG_SPACE(fds * sizeof(int));
    }
    ssize_t sent = sendmsg(helper->fd, &parcel, MSG_NOSIGNAL | (helper->pid ? MSG_DONTWAIT : 0));
    if (sent < 0)
        return errno == EINTR;
    buffer_drop(&helper->out, (size_t)sent);
    while (fds--)
        close(helper_take_fd(helper));
    return true;
}

static bool send_all(struct helper *helper)
{
    while (helper->out.length)
        if (!send_some(helper))
            return false;
    return true;
}

static void on_writable(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct helper *helper = context;
    if (send_all(helper))
        return;
    if (errno == EAGAIN)
        event_add(helper->writable, NULL);
    else
        kill(helper->pid, SIGKILL); /* the reading side reports it */
}

void helper_order(struct helper *helper, const struct message *order, int fd)
{
    bool idle = !helper->out.length;
    add_frame(&helper->out, order);
    if (fd >= 0)
        buffer_add(&helper->fds, &fd, sizeof fd);
    if (idle) /* the orders of one turn of the loop leave together */
        event_active(helper->writable, EV_WRITE, 0);
}

void helper_answer(struct helper *tool, const struct message *answer)
{
    add_frame(&tool->out, answer);
    if (!send_all(tool))
        _exit(0);
}

/* False once the other end has gone. */
static bool receive(struct helper *helper)
{
    char chunk[READ_SIZE];
    union fd_parcel control;
    struct iovec bytes = {chunk, sizeof chunk};
    struct msghdr parcel = {.msg_iov = &bytes,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    ssize_t got = recvmsg(helper->fd, &parcel, MSG_DONTWAIT);
    if (got < 0)
        return errno == EAGAIN || errno == EINTR;
    if (parcel.msg_flags & MSG_CTRUNC)
        return false; /* going on would pair orders with other nodes' sockets */
    if (parcel.msg_controllen)
        buffer_add(&helper->fds, control.space + CMSG_LEN(0),
                   control.header.cmsg_len - CMSG_LEN(0));
    buffer_add(&helper->in, chunk, (size_t)got);
    return got > 0;
}

static void deliver(struct helper *helper)
{
    size_t at = 0;
    struct frame frame;
    helper->delivering = true;
    while (!helper->freed && helper->in.length - at > sizeof frame) {
        memcpy(&frame, helper->in.data + at, sizeof frame);
        if (helper->in.length - at - sizeof frame <= frame.length)
            break;
        struct message message = {(int)frame.type, frame.id, frame.number,
                                  helper->in.data + at + sizeof frame, frame.length};
        at += sizeof frame + frame.length + 1;
        if (helper->pid)
            helper->role->on_answer(helper->context, &message);
        else
            helper->role->on_order(helper, &message);
    }
    helper->delivering = false;
    buffer_drop(&helper->in, at);
    if (helper->freed)
        helper_free(helper);
}

static void on_readable(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct helper *helper = context;
    if (receive(helper))
        deliver(helper);
    else if (helper->pid)
        helper->role->on_died(helper->context);
    else
        _exit(0);
}

static struct helper *helper_new(struct event_base *base, const struct helper_role *role, int fd)
{
    struct helper *helper = xcalloc(1, sizeof *helper);
    helper->role = role;
    helper->fd = fd;
    helper->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, helper);
    helper->writable = event_new(base, fd, EV_WRITE, on_writable, helper);
    event_add(helper->readable, NULL);
    return helper;
}

/* Holding on to the tool's sockets, pipes or locks would keep them open behind its back. */
static void keep_only(int fd)
{
    if (dup2(fd, HELPER_FD) < 0)
        _exit(1);
    closefrom(HELPER_FD + 1);
    int null = open("/dev/null", O_RDWR);
    if (null > HELPER_FD) {
        dup2(null, STDIN_FILENO);
        dup2(null, STDOUT_FILENO);
        if (background_is_wanted())
            dup2(null, STDERR_FILENO);
        close(null);
    }
}

static void reset_signals(void)
{
    for (int number = 1; number < NSIG; number++) {
        bool ignored = number == SIGINT || number == SIGQUIT || number == SIGHUP;
        signal(number, ignored || number == SIGPIPE ? SIG_IGN : SIG_DFL);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static _Noreturn void serve(const struct helper_role *role, void *context, int fd, pid_t tool)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != tool)
        _exit(1);
    reset_signals();
    keep_only(fd);
    struct event_base *base = event_base_new();
    if (!base)
        _exit(1);
    helper_new(base, role, HELPER_FD);
    if (role->begin)
        role->begin(base, context);
    event_base_dispatch(base);
    _exit(1);
}

struct helper *helper_start(struct event_base *base, const struct helper_role *role, void *context,
                            struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        error_errno(error, "cannot make a socket pair");
        return NULL;
    }
    /* Until its handlers are reset, a signal to the child would wake the tool's event loop. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t tool = getpid();
    pid_t pid = fork();
    if (pid == 0)
        serve(role, context, ends[1], tool);
    if (pid < 0)
        error_errno(error, "cannot start a process");
    sigprocmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return NULL;
    }
    struct helper *helper = helper_new(base, role, ends[0]);
    helper->pid = pid;
    helper->context = context;
    return helper;
}

void helper_free(struct helper *helper)
{
    helper->freed = true;
    if (helper->delivering)
        return;
    kill(helper->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(helper->pid, NULL, 0));
    event_free(helper->readable);
    event_free(helper->writable);
    close(helper->fd);
    while (fd_count(helper))
        close(helper_take_fd(helper));
    buffer_free(&helper->in);
    buffer_free(&helper->out);
    buffer_free(&helper->fds);
    free(helper);
}
