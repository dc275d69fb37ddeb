#include "listener/root/fronts/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "listener/front/filter.h"
#include "listener/ipc/limits.h"
#include "listener/root/system/log.h"

#define FD_SLOTS (FRONT_FD_SOCKETS + FRONT_SOCKETS_MAX)
#define EXIT_CANNOT_EXECUTE 127

struct child {
    LIST_ENTRY(child) link;
    pid_t pid;                           /* 0 once reaped */
    const struct child_handler *handler; /* NULL once dismissed */
    struct conduit conduit;
    struct event *timer;
    int64_t due_ms;
};

static LIST_HEAD(, child) children;
/* Held open, so that an upgrade on disk never pairs this warden with another version's front. */
static int program = -1;

void gateway_become_front(int argc, char **argv)
{
    if (argc == 1 && (strcmp(argv[0], FRONT_NAME) == 0 || strcmp(argv[0], CHECKER_NAME) == 0))
        front_main(argv[0]);
}

static bool open_program(struct error *error)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel put a pointer there */
    const char *started_as = (const char *)getauxval(AT_EXECFN);
    if (program < 0)
        program = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    if (program < 0 && started_as)
        program = open(started_as, O_PATH | O_CLOEXEC);
    return program >= 0 || error_errno(error, "cannot find this program, to start the front");
}

static const struct sealed *file_of(const struct child_order *order, size_t which)
{
    static const struct sealed none;
    if (which != FRONT_OFFERED_CRL)
        return &order->plan->files[which];
    return order->offered_crl ? order->offered_crl : &none;
}

static bool seal_setup(struct sealed *sealed, const struct child_order *order, struct error *error)
{
    const struct plan *plan = order->plan;
    size_t size = sizeof(struct front_setup) + plan->network_count * sizeof(struct network);
    struct front_setup *setup = xcalloc(1, size);
    setup->uid = plan->uid;
    setup->gid = plan->gid;
    setup->session_lifetime_ms = plan->session_lifetime_ms;
    /* Only a listener that can exit when idle is worth waking for every connection. */
    setup->report_activity = order->sockets && order->sockets->inherited;
    setup->socket_count = order->sockets ? order->sockets->count : 0;
    for (size_t at = 0; at < FRONT_FILE_COUNT; at++) {
        const struct sealed *file = file_of(order, at);
        snprintf(setup->files[at].name, sizeof setup->files[at].name, "%s",
                 file->name ? file->name : "");
        setup->files[at].size = file->size;
    }
    snprintf(setup->crl_problem.text, sizeof setup->crl_problem.text, "%s",
             plan->crl_problem ? plan->crl_problem : "");
    setup->network_count = plan->network_count;
    for (size_t at = 0; at < plan->network_count; at++)
        setup->allow_from[at] = plan->allow_from[at];
    bool ok = sealed_from_bytes(sealed, "the front's settings", setup, size, error);
    free(setup);
    return ok;
}

static struct strlist environment(void)
{
    struct strlist variables = {0};
    strlist_add(&variables, "TZ=UTC0");
    /* malloc_trim() cannot reach that cache, so after a crowd each chunk in it pins a page. */
    strlist_add(&variables, "GLIBC_TUNABLES=glibc.malloc.tcache_count=0");
    for (char **variable = environ; *variable; variable++)
        if (text_starts(*variable, "LD_LIBRARY_PATH=") ||
            (BUILT_WITH_ASAN &&
             (text_starts(*variable, "ASAN_OPTIONS=") || text_starts(*variable, "UBSAN_OPTIONS="))))
            strlist_add(&variables, *variable);
    return variables;
}

static _Noreturn void execute(const struct child_order *order, int conduit, int setup)
{
    int fds[FD_SLOTS] = {[FRONT_FD_CONDUIT] = conduit, [FRONT_FD_SETUP] = setup};
    int end = FRONT_FD_SOCKETS;
    for (size_t at = 0; at < FRONT_FILE_COUNT; at++)
        fds[FRONT_FD_FILES + at] = file_of(order, at)->name ? file_of(order, at)->fd : -1;
    for (size_t at = 0; order->sockets && at < order->sockets->count; at++)
        fds[end++] = order->sockets->items[at].fd;

    /* All out of the way first, as one may sit where another must go. */
    int binary = fcntl(program, F_DUPFD_CLOEXEC, end);
    for (int slot = FRONT_FD_CONDUIT; slot < end; slot++)
        if (fds[slot] >= 0 && (fds[slot] = fcntl(fds[slot], F_DUPFD_CLOEXEC, end)) < 0)
            _exit(EXIT_CANNOT_EXECUTE);
    for (int slot = FRONT_FD_CONDUIT; slot < end; slot++)
        if (fds[slot] < 0)
            close(slot);
        else
            dup2(fds[slot], slot);

    char *arguments[] = {xstrdup(order->sockets ? FRONT_NAME : CHECKER_NAME), NULL};
    fexecve(binary, arguments, environment().items);
    log_error("cannot execute %s: %s", arguments[0], strerror(errno));
    _exit(EXIT_CANNOT_EXECUTE);
}

static pid_t spawn(const struct child_order *order, int conduit, int setup)
{
    /* Until exec, a signal would run the warden's handler, and look as if the warden had got it. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid == 0)
        execute(order, conduit, setup);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return pid;
}

static void set_deadline(struct child *child, int64_t span_ms)
{
    struct timeval span = clock_timeval(span_ms);
    child->due_ms = clock_steady_ms() + span_ms;
    event_add(child->timer, &span);
}

static void lose(struct child *child, const char *cause)
{
    const struct child_handler *handler = child->handler;
    child_dismiss(child, 0);
    if (handler)
        handler->on_lost(cause);
}

static bool on_frame(void *context, const struct frame *frame)
{
    const struct child *child = context;
    return !child->handler || child->handler->on_frame(frame);
}

static void on_closed(void *context, bool broke_rules)
{
    lose(context, broke_rules ? "broke the rules of its conduit and was killed" : "has ended");
}

static void on_deadline(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    lose(context, "did not report in time and was killed");
}

struct child *child_start(struct event_base *base, const struct child_order *order,
                          const struct child_handler *handler, struct error *error)
{
    static const struct conduit_handler listener = {on_frame, on_closed};
    struct sealed setup;
    if (!open_program(error) || !seal_setup(&setup, order, error))
        return NULL;
    int ends[2];
    bool paired = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    pid_t pid = paired ? spawn(order, ends[1], setup.fd) : -1;
    if (pid < 0)
        error_errno(error, "cannot start a confined process");
    sealed_free(&setup);
    if (paired)
        close(ends[1]);
    if (paired && pid < 0)
        close(ends[0]);
    if (pid < 0)
        return NULL;

    struct child *child = xcalloc(1, sizeof *child);
    child->pid = pid;
    child->handler = handler;
    child->timer = evtimer_new(base, on_deadline, child);
    conduit_open(&child->conduit, base, ends[0], FRAME_FROM_CHILD, &listener, child);
    set_deadline(child, CHILD_REPORT_DEADLINE_MS);
    LIST_INSERT_HEAD(&children, child, link);
    return child;
}

void child_put_in_service(struct child *child, const struct child_handler *handler)
{
    child->handler = handler;
    event_del(child->timer);
}

struct conduit *child_conduit(struct child *child)
{
    return &child->conduit;
}

void child_wait(struct child *child)
{
    int64_t left_ms = child->due_ms - clock_steady_ms();
    if (left_ms > 0)
        conduit_wait(&child->conduit, left_ms);
    else
        on_deadline(-1, EV_TIMEOUT, child);
}

void child_dismiss(struct child *child, int64_t grace_ms)
{
    if (!child)
        return;
    child->handler = NULL;
    if (grace_ms) {
        set_deadline(child, grace_ms);
        return;
    }
    event_del(child->timer);
    conduit_close(&child->conduit);
    if (child->pid)
        kill(child->pid, SIGKILL);
}

struct identity child_identity(const struct frame *ready)
{
    struct identity identity = {
        .cert_expires_at = ready->numbers[0],
        .crl_expires_at = ready->numbers[1],
    };
    memcpy(identity.name, ready->caller.name, sizeof identity.name);
    memcpy(identity.role, ready->caller.role, sizeof identity.role);
    return identity;
}

static void forget(struct child *child)
{
    LIST_REMOVE(child, link);
    event_free(child->timer);
    free(child);
}

/* Children are freed only here and below, never from under a frame that is being handled. */
void gateway_child_ended(pid_t pid, int status)
{
    struct child *child;
    LIST_FOREACH (child, &children, link)
        if (child->pid == pid)
            break;
    if (!child)
        return;
    child->pid = 0;
    if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL)
        log_error("confined process %d was ended by signal %d", (int)pid, WTERMSIG(status));
    /* Its last words may be unread yet. The end of the conduit follows them. */
    child->due_ms = clock_steady_ms() + RETIRE_DEADLINE_MS;
    while (child->conduit.fd >= 0)
        child_wait(child);
    forget(child);
}

void children_finish(void)
{
    for (struct child *child = LIST_FIRST(&children), *next; child; child = next) {
        next = LIST_NEXT(child, link);
        while (child->conduit.fd >= 0)
            child_wait(child);
        TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
        forget(child);
    }
    if (program >= 0)
        close(program);
    program = -1;
}
