#include "trigger/hold/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static bool has_terminal(const struct child *child, pid_t group)
{
    return child->terminal >= 0 && tcgetpgrp(child->terminal) == group;
}

/* Only a guess: in a pipeline the terminal stays where it is until the command reaches for it. */
static bool wants_terminal(const struct child *child)
{
    return has_terminal(child, getpgrp()) && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

/* Returns only after a failure, with errno set. */
static void become(const struct child *child, const struct tool *tool, const char *hold,
                   pid_t parent)
{
    bool foreground = wants_terminal(child);
    setpgid(0, 0);
    if (foreground)
        tcsetpgrp(child->terminal, getpid());
    static const int changed[] = {SIGINT, SIGTERM, SIGQUIT, SIGPIPE, SIGTSTP, SIGTTOU};
    for (size_t i = 0; i < COUNT_OF(changed); i++)
        signal(changed[i], SIG_DFL);
    setrlimit(RLIMIT_NOFILE, &tool->descriptors);
    char *const *argv = tool->options.program.items;
    /* If the tool is killed, nothing renews the hold. */
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == parent &&
        setenv("ROUSE_HOLD", hold, true) == 0)
        execvp(argv[0], argv);
}

bool child_start(struct child *child, const struct tool *tool, const char *hold,
                 struct error *error)
{
    const char *program = tool->options.program.items[0];
    int verdict[2];
    *child = (struct child){.terminal = open("/dev/tty", O_RDWR | O_CLOEXEC)};
    /* The tool must go on renewing, and writing, while the command has the terminal. */
    signal(SIGTTOU, SIG_IGN);
    if (pipe2(verdict, O_CLOEXEC) != 0)
        return error_errno(error, "cannot run %s", program);
    pid_t parent = getpid();
    child->pid = fork();
    if (child->pid == 0) {
        become(child, tool, hold, parent);
        int cause = errno;
        UNUSED ssize_t written = write(verdict[1], &cause, sizeof cause);
        _exit(STATUS_HOLD_FAILED);
    }
    int cause = errno;
    close(verdict[1]);
    bool ok = child->pid > 0 && TEMP_FAILURE_RETRY(read(verdict[0], &cause, sizeof cause)) == 0;
    close(verdict[0]);
    if (ok)
        return true;
    if (child->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
    return error_set(error, "cannot run %s: %s", program, strerror(cause));
}

static void take_terminal(const struct child *child)
{
    if (child->pid > 0 && has_terminal(child, child->pid))
        tcsetpgrp(child->terminal, getpgrp());
}

/* The shell waits for the tool's group, so that is what must stop. */
static void suspend_tool(const struct child *child, int cause)
{
    take_terminal(child);
    struct sigaction usual = {.sa_handler = SIG_DFL};
    struct sigaction before;
    sigaction(SIGTSTP, &usual, &before);
    /* An orphaned group ignores TSTP, and would wake a command that wants input in a loop. */
    kill(cause == SIGTSTP ? 0 : getpid(), cause == SIGTSTP ? SIGTSTP : SIGSTOP);
    sigaction(SIGTSTP, &before, NULL);
}

bool child_check(struct child *child)
{
    int status;
    if (child->ended || waitpid(child->pid, &status, WNOHANG | WUNTRACED) != child->pid)
        return false;
    if (!WIFSTOPPED(status)) {
        child->ended = true;
        child->status =
            WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNALLED + WTERMSIG(status);
        return false;
    }
    int cause = WSTOPSIG(status);
    if (child->terminal < 0 || cause == SIGSTOP)
        return false;
    if (cause != SIGTSTP && has_terminal(child, getpgrp()))
        tcsetpgrp(child->terminal, child->pid);
    else
        suspend_tool(child, cause);
    return true;
}

void child_resume(struct child *child)
{
    if (wants_terminal(child))
        tcsetpgrp(child->terminal, child->pid);
    child_signal(child, SIGCONT);
}

bool child_signal(const struct child *child, int signal_number)
{
    return kill(-child->pid, signal_number) == 0;
}

void child_close(struct child *child)
{
    take_terminal(child);
    if (child->terminal >= 0)
        close(child->terminal);
    child->terminal = -1;
}
