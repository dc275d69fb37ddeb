#include "listener/root/fronts/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "listener/ipc/build_id.h"
#include "listener/ipc/limits.h"
#include "listener/root/config/libexec.h"
#include "listener/root/system/log.h"

#define REPORT_DEADLINE_MS (30 * SECOND_MS)
#define RETIRE_DEADLINE_MS 500
#define EXIT_CANNOT_EXECUTE 127

enum child_state {
    CHILD_STARTING, /* it must report before its deadline. A checker gets no further */
    CHILD_SERVING,
    CHILD_RETIRING, /* no longer heard, and killed at its deadline */
    CHILD_KILLED,   /* freed once it is reaped */
};

struct child {
    LIST_ENTRY(child) link;
    enum child_state state;
    pid_t pid; /* 0 once reaped */
    const struct child_handler *handler;
    void *context;
    struct ipc ipc;
    struct event *timer;
    int64_t due_ms;
};

bool launcher_open(struct launcher *launcher, struct event_base *loop, const char *program,
                   struct error *error)
{
    *launcher = (struct launcher){.loop = loop, .program = libexec_open(program, error)};
    return launcher->program >= 0;
}

static void execute(int program, const char *name, struct error *error)
{
    libexec_execute(program, (char *[]){(char *)name, (char *)FRONT_BUILD, NULL}, error);
}

void launcher_print_version(struct error *error)
{
    int program = libexec_open(FRONT_NAME, error);
    if (program >= 0)
        execute(program, VERSION_NAME, error);
}

static const struct memfd *file_of(const struct child_order *order, size_t which)
{
    return which == FRONT_OFFERED_CRL ? order->offered_crl : order->snapshot->files[which];
}

static struct memfd *make_setup(const struct child_order *order, struct error *error)
{
    const struct snapshot *snapshot = order->snapshot;
    size_t network_count = order->settings ? order->settings->allow_from.count : 0;
    size_t size = sizeof(struct front_setup) + network_count * sizeof(struct network);
    struct front_setup *setup = xcalloc(1, size);
    setup->uid = snapshot->uid;
    setup->gid = snapshot->gid;
    setup->leaf_only = snapshot->leaf_only;
    for (size_t i = 0; i < FRONT_FILE_COUNT; i++) {
        const struct memfd *file = file_of(order, i);
        if (!file)
            continue;
        snprintf(setup->files[i].name, sizeof setup->files[i].name, "%s", file->name);
        setup->files[i].size = file->size;
    }
    if (snapshot->crl_problem)
        error_set(&setup->crl_problem, "%s", snapshot->crl_problem);
    if (order->settings) {
        setup->session_lifetime_ms = order->settings->session_lifetime_ms;
        setup->socket_count = order->sockets->count;
        /* Only a listener that can exit when idle needs to hear of every connection. */
        setup->report_activity = order->sockets->inherited;
    }
    setup->has_handover = order->handover;
    setup->allows_anyone = !network_count;
    bool ok = true;
    for (size_t i = 0; ok && i < network_count; i++) {
        const char *item = order->settings->allow_from.items[i];
        if (strcasecmp(item, ALLOW_FROM_BROKER) == 0)
            setup->allows_broker = true;
        else
            ok = network_parse(item, &setup->allow_from[setup->network_count++], error);
    }
    struct memfd *memfd = ok ? memfd_from_bytes("the front's settings", setup, size, error) : NULL;
    free(setup);
    return memfd;
}

static _Noreturn void become_front(int program, const struct child_order *order, int ipc, int setup)
{
    int fds[FRONT_FD_SOCKETS + FRONT_SOCKETS_MAX + 1] = {
        [FRONT_FD_IPC] = ipc, [FRONT_FD_SETUP] = setup};
    int end = FRONT_FD_SOCKETS;
    for (size_t i = 0; i < FRONT_FILE_COUNT; i++)
        fds[FRONT_FD_FILES + i] = file_of(order, i) ? file_of(order, i)->fd : -1;
    for (size_t i = 0; order->sockets && i < order->sockets->count; i++)
        fds[end++] = order->sockets->items[i].fd;
    if (order->handover)
        fds[end++] = *order->handover;

    /* Move them all past `end` first, since one may have the number that another must get. */
    program = fcntl(program, F_DUPFD_CLOEXEC, end);
    for (int slot = FRONT_FD_IPC; slot < end; slot++)
        if (fds[slot] >= 0 && (fds[slot] = fcntl(fds[slot], F_DUPFD_CLOEXEC, end)) < 0)
            _exit(EXIT_CANNOT_EXECUTE);
    for (int slot = FRONT_FD_IPC; slot < end; slot++)
        if (fds[slot] < 0)
            close(slot);
        else
            dup2(fds[slot], slot);

    struct error error;
    execute(program, order->name, &error);
    log_error("%s", error.text);
    _exit(EXIT_CANNOT_EXECUTE);
}

/* Returns the pid and the warden's end of the socketpair, or -1. */
static pid_t spawn(int program, const struct child_order *order, int setup, int *ipc)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    /* Until exec, a signal would run the warden's handler, and look as if the warden had got it. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid == 0)
        become_front(program, order, ends[1], setup);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    if (pid < 0)
        close(ends[0]);
    *ipc = ends[0];
    return pid;
}

static void set_deadline(struct child *child, int64_t span_ms)
{
    struct timeval span = clock_timeval(span_ms);
    child->due_ms = clock_steady_ms() + span_ms;
    event_add(child->timer, &span);
}

static void forget(struct child *child)
{
    LIST_REMOVE(child, link);
    event_free(child->timer);
    free(child);
}

void child_kill(struct child *child)
{
    if (!child)
        return;
    child->state = CHILD_KILLED;
    event_del(child->timer);
    ipc_close(&child->ipc);
    if (child->pid)
        kill(child->pid, SIGKILL);
    else /* The timer frees it: one of its messages may be being handled now. */
        set_deadline(child, 0);
}

static void lose(struct child *child, const char *cause)
{
    bool has_owner = child->state < CHILD_RETIRING;
    child_kill(child);
    if (has_owner)
        child->handler->on_lost(child->context, cause);
}

static bool on_message(void *context, const struct message *message)
{
    const struct child *child = context;
    return child->state == CHILD_RETIRING || child->handler->on_message(child->context, message);
}

static void on_closed(void *context, bool broke_rules)
{
    lose(context, broke_rules ? "broke the rules for its messages and was killed" : "has ended");
}

static void give_up_on(struct child *child)
{
    lose(child, child->pid ? "did not report in time and was killed" : "has ended");
}

static void on_deadline(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct child *child = context;
    if (child->state == CHILD_KILLED)
        forget(child);
    else
        give_up_on(child);
}

struct child *child_start(struct launcher *launcher, const struct child_order *order,
                          const struct child_handler *handler, void *context, struct error *error)
{
    static const struct ipc_handler ipc_handler = {on_message, on_closed};
    struct memfd *setup = make_setup(order, error);
    if (!setup)
        return NULL;
    int fd;
    pid_t pid = spawn(launcher->program, order, setup->fd, &fd);
    if (pid < 0)
        error_errno(error, "cannot start a confined process");
    memfd_release(setup);
    if (pid < 0)
        return NULL;

    struct child *child = xcalloc(1, sizeof *child);
    *child = (struct child){.pid = pid, .handler = handler, .context = context};
    child->timer = evtimer_new(launcher->loop, on_deadline, child);
    ipc_open(&child->ipc, launcher->loop, fd, FROM_FRONT, &ipc_handler, child);
    set_deadline(child, REPORT_DEADLINE_MS);
    LIST_INSERT_HEAD(&launcher->children, child, link);
    return child;
}

static void command(struct child *child, enum message_type type)
{
    ipc_send(&child->ipc, &(struct message){.type = type});
    ipc_flush(&child->ipc);
}

struct ipc *child_serve(struct child *child, const struct child_handler *handler)
{
    child->state = CHILD_SERVING;
    child->handler = handler;
    if (child->pid)
        event_del(child->timer);
    command(child, MESSAGE_SERVE);
    return &child->ipc;
}

void child_ask(struct child *child, const struct message *question)
{
    ipc_send(&child->ipc, question);
}

void child_retire(struct child *child)
{
    if (!child)
        return;
    child->state = CHILD_RETIRING;
    command(child, MESSAGE_RETIRE);
    set_deadline(child, RETIRE_DEADLINE_MS);
}

void child_wait(struct child *child)
{
    int64_t left_ms = child->due_ms - clock_steady_ms();
    if (left_ms > 0)
        ipc_wait(&child->ipc, left_ms);
    else
        give_up_on(child);
}

struct identity child_identity(const struct message *ready)
{
    struct identity identity = {
        .cert_expires_at = ready->caller.expires_at,
        .crl_expires_at = ready->numbers[0],
        .crl_count = ready->length / sizeof(struct crl_info),
    };
    memcpy(identity.name, ready->caller.name, sizeof identity.name);
    memcpy(identity.role, ready->caller.role, sizeof identity.role);
    memcpy(identity.crls, ready->bytes, identity.crl_count * sizeof *identity.crls);
    for (size_t i = 0; i < identity.crl_count; i++) {
        char *key = identity.crls[i].ca_key;
        key[sizeof identity.crls[i].ca_key - 1] = '\0';
        key[strspn(key, TEXT_ALNUM)] = '\0';
    }
    return identity;
}

void launcher_child_ended(struct launcher *launcher, pid_t pid, int status)
{
    struct child *child;
    LIST_FOREACH (child, &launcher->children, link)
        if (child->pid == pid)
            break;
    if (!child)
        return;
    child->pid = 0;
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL)
        log_error("confined process %d was ended by signal %d", (int)pid, WTERMSIG(status));
    /* What it sent last may be unread yet. End of file normally follows that. */
    set_deadline(child, child->state == CHILD_KILLED ? 0 : RETIRE_DEADLINE_MS);
}

void launcher_close(struct launcher *launcher)
{
    for (struct child *child = LIST_FIRST(&launcher->children), *next; child; child = next) {
        next = LIST_NEXT(child, link);
        while (child->state != CHILD_KILLED)
            child_wait(child);
        if (child->pid)
            TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
        forget(child);
    }
    if (launcher->program >= 0)
        close(launcher->program);
    launcher->program = -1;
}
