#include "trigger/targets/program.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/textfile.h"
#include "common/base/units.h"

struct program {
    pid_t pid;
    int output_fd;
    int signal_fd;
    int interruption; /* a signal that was meant for us */
};

/* In its own process group the program does not get Ctrl-C, so we must catch that and end it. */
static sigset_t signals_to_watch(void)
{
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        struct sigaction action;
        if (sigaction(fatal[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, fatal[i]);
    }
    return signals;
}

/* Returns 0 or an errno. */
static int spawn(const char *const *arguments, int output_fd, pid_t *pid)
{
    sigset_t none, pipe_signal;
    sigemptyset(&none);
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &pipe_signal);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    /* Our own standard input may hold the targets. */
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    int result =
        posix_spawn(pid, arguments[0], &actions, &attributes, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return result;
}

static bool start(struct program *program, const char *const *arguments, struct error *error)
{
    int ends[2];
    if (program->signal_fd < 0 || pipe2(ends, O_CLOEXEC) != 0)
        return error_errno(error, "cannot be run");
    program->output_fd = ends[0];
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    int cause = spawn(arguments, ends[1], &program->pid);
    close(ends[1]);
    return !cause || error_set(error, "cannot be run: %s",
                               cause == ENOENT ? "its #! line names no program" : strerror(cause));
}

static bool drain(struct program *program, struct buffer *output, struct error *error)
{
    char chunk[16384];
    while (program->output_fd >= 0) {
        ssize_t got = TEMP_FAILURE_RETRY(read(program->output_fd, chunk, sizeof chunk));
        if (got < 0)
            return errno == EAGAIN || error_errno(error, "cannot be read");
        buffer_add(output, chunk, (size_t)got);
        if (output->length > TEXTFILE_SIZE_MAX)
            return error_set(error, "printed more than %zu bytes", TEXTFILE_SIZE_MAX);
        if (got == 0) {
            close(program->output_fd);
            program->output_fd = -1;
        }
    }
    return true;
}

/* Waits for its exit, not for the end of its output, which a daemon it started may keep open. */
static bool follow(struct program *program, int64_t timeout_ms, struct buffer *output,
                   struct error *error)
{
    int64_t deadline_ms = clock_steady_ms() + timeout_ms;
    for (;;) {
        /* Not reaped yet, so that the number of its process group cannot pass to another. */
        siginfo_t end = {0};
        if (waitid(P_PID, (id_t)program->pid, &end, WEXITED | WNOHANG | WNOWAIT) != 0)
            return error_errno(error, "cannot be waited for");
        if (!drain(program, output, error))
            return false;
        if (end.si_pid && end.si_code != CLD_EXITED)
            return error_set(error, "was killed by signal %d", end.si_status);
        if (end.si_pid)
            return !end.si_status || error_set(error, "failed with exit status %d", end.si_status);

        int64_t left_ms = deadline_ms - clock_steady_ms();
        if (left_ms <= 0)
            return error_set(error, "did not finish within %s", units_span(timeout_ms).text);
        struct pollfd waits[] = {{program->output_fd, POLLIN, 0}, {program->signal_fd, POLLIN, 0}};
        poll(waits, COUNT_OF(waits), left_ms < INT_MAX ? (int)left_ms : INT_MAX);
        struct signalfd_siginfo arrived;
        if (read(program->signal_fd, &arrived, sizeof arrived) > 0 &&
            arrived.ssi_signo != SIGCHLD) {
            program->interruption = (int)arrived.ssi_signo;
            return error_set(error, "was interrupted");
        }
    }
}

bool program_run(const char *const *arguments, int64_t timeout_ms, struct buffer *output,
                 struct error *error)
{
    sigset_t watched = signals_to_watch(), old_mask;
    struct sigaction old_action;
    /* An ignored SIGCHLD, which can be inherited, would throw the exit status away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &old_action);
    sigprocmask(SIG_BLOCK, &watched, &old_mask);
    struct program program = {
        .output_fd = -1,
        .signal_fd = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK),
    };

    bool ok = start(&program, arguments, error);
    if (ok) {
        ok = follow(&program, timeout_ms, output, error);
        if (!ok)
            kill(-program.pid, SIGKILL);
        waitpid(program.pid, NULL, 0);
    }

    if (program.output_fd >= 0)
        close(program.output_fd);
    if (program.signal_fd >= 0)
        close(program.signal_fd);
    sigaction(SIGCHLD, &old_action, NULL);
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
    if (program.interruption)
        raise(program.interruption);
    return ok || error_set(error, "%s %s", arguments[0], error->text);
}
