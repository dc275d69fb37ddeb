#include "trigger/rollout/hook.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/units.h"

#define OUTPUT_KEPT_MAX ((size_t)8 << 10)
/* Between TERM and KILL. */
#define GRACE_MS (2 * SECOND_MS)
/* As much as a pipe holds. */
#define READ_SIZE ((size_t)64 << 10)
#define STATUS_UNRUNNABLE 127

struct hook {
    pid_t pid; /* -1 if it could not be started */
    int fd;
    struct event *readable;
    struct event *child_ended;
    struct event *timer;
    int64_t timeout_ms;
    struct error failure; /* not empty once it is being stopped */
    struct buffer output;
    hook_handler *handler;
    void *context;
};

static _Noreturn void become_command(const struct hook_setup *setup, int output_fd)
{
    sigset_t none;
    sigemptyset(&none);
    setsid();
    signal(SIGPIPE, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output_fd, STDOUT_FILENO);
    dup2(output_fd, STDERR_FILENO);
    if (setup->descriptors)
        setrlimit(RLIMIT_NOFILE, setup->descriptors);
    setenv("ROUSE_HOST", setup->host, true);
    setenv("ROUSE_JOB", setup->job, true);
    if (setup->outcome)
        setenv("ROUSE_OUTCOME", setup->outcome, true);
    else
        unsetenv("ROUSE_OUTCOME");
    bool there = !setup->directory || chdir(setup->directory) == 0;
    if (there)
        execl("/bin/sh", "sh", "-c", "--", setup->command, NULL);
    perror(there ? "/bin/sh" : setup->directory);
    _exit(STATUS_UNRUNNABLE);
}

static void on_readable(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct hook *hook = context;
    struct buffer *output = &hook->output;
    char bytes[READ_SIZE];
    ssize_t length = read(hook->fd, bytes, sizeof bytes);
    if (length == 0)
        event_del(hook->readable);
    if (length <= 0)
        return;
    buffer_add(output, bytes, (size_t)length);
    if (output->length <= OUTPUT_KEPT_MAX)
        return;
    struct buffer tail = {0};
    buffer_add(&tail, output->data + output->length - OUTPUT_KEPT_MAX, OUTPUT_KEPT_MAX);
    buffer_free(output);
    *output = tail;
}

static void finish(struct hook *hook)
{
    if (hook->readable) {
        on_readable(hook->fd, EV_READ, hook);
        event_free(hook->readable);
        close(hook->fd);
    }
    event_free(hook->child_ended);
    event_free(hook->timer);
    hook->handler(hook->context, *hook->failure.text ? hook->failure.text : NULL, &hook->output);
    buffer_free(&hook->output);
    free(hook);
}

/* It ends on exit, and not at the end of its output, which a daemon may keep open. */
static void on_child_ended(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct hook *hook = context;
    siginfo_t end = {0};
    /* Not reaped yet, so that the number of its process group cannot pass to another. */
    if (hook->pid < 0 || waitid(P_PID, (id_t)hook->pid, &end, WEXITED | WNOHANG | WNOWAIT) != 0 ||
        !end.si_pid)
        return;
    if (*hook->failure.text)
        kill(-hook->pid, SIGKILL);
    else if (end.si_code != CLD_EXITED)
        error_set(&hook->failure, "was killed by signal %d", end.si_status);
    else if (end.si_status)
        error_set(&hook->failure, "exited %d", end.si_status);
    waitpid(hook->pid, NULL, 0);
    finish(hook);
}

static void set_timer(struct hook *hook, int64_t span_ms)
{
    struct timeval span = clock_timeval(span_ms);
    evtimer_add(hook->timer, &span);
}

static void send_signal(const struct hook *hook, int signal_number)
{
    if (kill(-hook->pid, signal_number) != 0) /* it has yet to make its group */
        kill(hook->pid, signal_number);
}

static void terminate(struct hook *hook)
{
    send_signal(hook, SIGTERM);
    set_timer(hook, GRACE_MS);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct hook *hook = context;
    if (hook->pid < 0) {
        finish(hook);
    } else if (*hook->failure.text) {
        send_signal(hook, SIGKILL);
    } else {
        error_set(&hook->failure, "did not end within %s", units_span(hook->timeout_ms).text);
        terminate(hook);
    }
}

void hook_stop(struct hook *hook)
{
    if (*hook->failure.text)
        return;
    error_set(&hook->failure, "was interrupted");
    terminate(hook);
}

struct hook *hook_start(struct event_base *base, const struct hook_setup *setup,
                        hook_handler *handler, void *context)
{
    struct hook *hook = xcalloc(1, sizeof *hook);
    *hook = (struct hook){
        .pid = -1,
        .child_ended = evsignal_new(base, SIGCHLD, on_child_ended, hook),
        .timer = evtimer_new(base, on_timer, hook),
        .timeout_ms = setup->timeout_ms,
        .handler = handler,
        .context = context,
    };
    evsignal_add(hook->child_ended, NULL);
    int ends[2];
    bool has_pipe = pipe2(ends, O_CLOEXEC) == 0;
    if (has_pipe && (hook->pid = fork()) == 0)
        become_command(setup, ends[1]);
    if (hook->pid < 0)
        error_errno(&hook->failure, "could not be started");
    if (has_pipe) {
        close(ends[1]);
        hook->fd = ends[0];
        evutil_make_socket_nonblocking(hook->fd);
        hook->readable = event_new(base, hook->fd, EV_READ | EV_PERSIST, on_readable, hook);
        event_add(hook->readable, NULL);
    }
    set_timer(hook, hook->pid < 0 ? 0 : setup->timeout_ms);
    return hook;
}

bool hook_is_caller(void)
{
    return getenv("ROUSE_HOST") && getenv("ROUSE_JOB");
}
