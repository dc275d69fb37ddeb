#include "trigger/hold/held_command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "trigger/process/status.h"

static bool has_terminal(const struct held_command *command, pid_t group)
{
    return command->terminal >= 0 && tcgetpgrp(command->terminal) == group;
}

/* Only a guess: in a pipeline the terminal stays where it is until the command reaches for it. */
static bool wants_terminal(const struct held_command *command)
{
    return has_terminal(command, getpgrp()) && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

/* Returns only after a failure, with errno set. */
static void become(const struct held_command *command, char *const *argv,
                   const struct rlimit *descriptors, const char *hold, pid_t parent)
{
    bool foreground = wants_terminal(command);
    setpgid(0, 0);
    if (foreground)
        tcsetpgrp(command->terminal, getpid());
    static const int changed[] = {SIGINT, SIGTERM, SIGQUIT, SIGPIPE, SIGTSTP, SIGTTOU};
    for (size_t i = 0; i < COUNT_OF(changed); i++)
        signal(changed[i], SIG_DFL);
    setrlimit(RLIMIT_NOFILE, descriptors);
    /* If the tool is killed, nothing renews the hold. */
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == parent &&
        setenv("ROUSE_HOLD", hold, true) == 0)
        execvp(argv[0], argv);
}

bool held_command_start(struct held_command *command, char *const *argv,
                        const struct rlimit *descriptors, const char *hold, struct error *error)
{
    const char *program = argv[0];
    int verdict[2];
    *command = (struct held_command){.terminal = open("/dev/tty", O_RDWR | O_CLOEXEC)};
    /* The tool must go on renewing, and writing, while the command has the terminal. */
    signal(SIGTTOU, SIG_IGN);
    if (pipe2(verdict, O_CLOEXEC) != 0)
        return error_errno(error, "cannot run %s", program);
    pid_t parent = getpid();
    command->pid = fork();
    if (command->pid == 0) {
        become(command, argv, descriptors, hold, parent);
        int cause = errno;
        UNUSED ssize_t written = write(verdict[1], &cause, sizeof cause);
        _exit(STATUS_HOLD_FAILED);
    }
    int cause = errno;
    close(verdict[1]);
    bool ok = command->pid > 0 && TEMP_FAILURE_RETRY(read(verdict[0], &cause, sizeof cause)) == 0;
    close(verdict[0]);
    if (ok)
        return true;
    if (command->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(command->pid, NULL, 0));
    return error_set(error, "cannot run %s: %s", program, strerror(cause));
}

static void take_terminal(const struct held_command *command)
{
    if (command->pid > 0 && has_terminal(command, command->pid))
        tcsetpgrp(command->terminal, getpgrp());
}

/* The shell waits for the tool's group, so that is what must stop. */
static void suspend_tool(const struct held_command *command, int cause)
{
    take_terminal(command);
    struct sigaction usual = {.sa_handler = SIG_DFL};
    struct sigaction before;
    sigaction(SIGTSTP, &usual, &before);
    /* An orphaned group ignores TSTP, and would wake a command that wants input in a loop. */
    kill(cause == SIGTSTP ? 0 : getpid(), cause == SIGTSTP ? SIGTSTP : SIGSTOP);
    sigaction(SIGTSTP, &before, NULL);
}

bool held_command_check(struct held_command *command)
{
    int status;
    if (command->ended || waitpid(command->pid, &status, WNOHANG | WUNTRACED) != command->pid)
        return false;
    if (!WIFSTOPPED(status)) {
        command->ended = true;
        command->status =
            WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNALLED + WTERMSIG(status);
        return false;
    }
    int cause = WSTOPSIG(status);
    if (command->terminal < 0 || cause == SIGSTOP)
        return false;
    if (cause != SIGTSTP && has_terminal(command, getpgrp()))
        tcsetpgrp(command->terminal, command->pid);
    else
        suspend_tool(command, cause);
    return true;
}

void held_command_resume(struct held_command *command)
{
    if (wants_terminal(command))
        tcsetpgrp(command->terminal, command->pid);
    held_command_signal(command, SIGCONT);
}

bool held_command_signal(const struct held_command *command, int signal_number)
{
    return kill(-command->pid, signal_number) == 0;
}

void held_command_close(struct held_command *command)
{
    take_terminal(command);
    if (command->terminal >= 0)
        close(command->terminal);
    command->terminal = -1;
}
