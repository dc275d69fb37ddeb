#include "trigger/process/background.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "trigger/process/console.h"
#include "trigger/process/status.h"

static bool wanted;
static int to_parent = -1;

static _Noreturn void wait_for_child(pid_t child, int from_child)
{
    char byte;
    if (TEMP_FAILURE_RETRY(read(from_child, &byte, 1)) == 1)
        _exit(STATUS_GOOD);
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) != child)
        _exit(STATUS_NOT_GOOD);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNALLED + WTERMSIG(status));
}

bool background_prepare(struct error *error)
{
    int ends[2];
    pid_t parent = getpid();
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, the child's status would be lost */
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0)
        return error_errno(error, "--detach: cannot start a process");
    close(ends[child ? 1 : 0]);
    if (child)
        wait_for_child(child, ends[0]);
    /* Until the job's id is out, to end the parent must end the tool. */
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 || getppid() != parent)
        _exit(STATUS_NOTHING_SENT);
    wanted = true;
    to_parent = ends[1];
    return true;
}

bool background_is_wanted(void)
{
    return wanted;
}

void background_enter(const char *log_path)
{
    prctl(PR_SET_PDEATHSIG, 0);
    setsid();
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int log = open(log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        console_note("warning: cannot write %s; only the job's record will be kept", log_path);
    dup2(null, STDIN_FILENO);
    console_redirect(log < 0 ? null : log);
    close(null);
    if (log >= 0)
        close(log);
    UNUSED ssize_t written = write(to_parent, "", 1); /* the parent may be gone */
    close(to_parent);
}
