#include "listener/root/keeper/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/files.h"
#include "listener/root/config/accounts.h"
#include "listener/root/config/program.h"
#include "listener/root/policy/action.h"

#define OOM_SCORE_FILE "/proc/self/oom_score_adj"
#define DESCRIPTORS_WANTED 8192

static struct rlimit usual_descriptors;
static bool spared_by_oom_killer;
static struct account own_account;
/* As the kernel has it. sigaction() refuses the two signals that glibc keeps for itself. */
static const unsigned long default_action[8];
static bool has_default_action[NSIG];

struct prepared {
    const struct launch *launch;
    char *path;
    const struct account *account;
    struct strlist environment;
};

static void set_oom_score(const char *score)
{
    int fd = open(OOM_SCORE_FILE, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    file_write_all(fd, score, strlen(score));
    close(fd);
}

static void find_own_account(void)
{
    struct error ignored;
    char uid[16];
    snprintf(uid, sizeof uid, "%u", (unsigned)geteuid());
    if (!account_find(&own_account, uid, &ignored))
        own_account = (struct account){xstrdup(uid), xstrdup("/"), .uid = geteuid()};
}

static void protect_self(void)
{
    struct error error;
    struct buffer score = {0};
    set_oom_score("-1000");
    spared_by_oom_killer =
        file_read(OOM_SCORE_FILE, 16, &score, &error) && buffer_text(&score)[0] == '-';
    buffer_free(&score);

    getrlimit(RLIMIT_NOFILE, &usual_descriptors);
    struct rlimit raised = usual_descriptors;
    if (raised.rlim_cur < DESCRIPTORS_WANTED)
        raised.rlim_cur =
            raised.rlim_max < DESCRIPTORS_WANTED ? raised.rlim_max : DESCRIPTORS_WANTED;
    setrlimit(RLIMIT_NOFILE, &raised);
}

static void note_signal_actions(void)
{
    for (int number = 1; number < NSIG; number++) {
        unsigned long action[COUNT_OF(default_action)] = {0};
        has_default_action[number] =
            syscall(SYS_rt_sigaction, number, NULL, action, NSIG / 8) == 0 &&
            memcmp(action, default_action, sizeof action) == 0;
    }
}

void spawn_set_up(void)
{
    note_signal_actions();
    find_own_account();
    protect_self();
}

static void set_variable(struct strlist *environment, char *variable)
{
    size_t length = strcspn(variable, "=") + 1;
    for (size_t i = 0; i < environment->count; i++) {
        if (strncmp(environment->items[i], variable, length) == 0) {
            free(environment->items[i]);
            environment->items[i] = variable;
            return;
        }
    }
    strlist_take(environment, variable);
}

static bool prepare(struct prepared *prepared, struct error *error)
{
    const struct launch *launch = prepared->launch;
    const struct account *account = prepared->account;
    prepared->path = program_locate(launch->words->items[0], error);
    if (!prepared->path)
        return false;
    if (account->uid != geteuid() && geteuid() != 0)
        return error_set(error, "cannot run as %s: the listener is not root", account->name);
    if (!program_is_trusted(prepared->path, launch->words, launch->directory, account->uid, error))
        return false;

    struct strlist *environment = &prepared->environment;
    strlist_add(environment, "PATH=" ACTION_PATH);
    strlist_add(environment, "LANG=C.UTF-8");
    strlist_add(environment, "SHELL=/bin/sh"); /* without it, bash asks NSS as it starts */
    strlist_take(environment, xasprintf("HOME=%s", account->home));
    strlist_take(environment, xasprintf("USER=%s", account->name));
    strlist_take(environment, xasprintf("LOGNAME=%s", account->name));
    for (size_t i = 0; launch->variables && i < launch->variables->count; i++)
        set_variable(environment, xstrdup(launch->variables->items[i]));
    return true;
}

static void reset_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        if (!has_default_action[number])
            syscall(SYS_rt_sigaction, number, default_action, NULL, NSIG / 8);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* In the child. Returns the step that failed. */
static const char *become_program(const struct prepared *prepared)
{
    const struct launch *launch = prepared->launch;
    const struct account *account = prepared->account;
    setsid();
    umask(022);
    if (spared_by_oom_killer)
        set_oom_score("0");
    if (usual_descriptors.rlim_cur)
        setrlimit(RLIMIT_NOFILE, &usual_descriptors);
    if (dup2(launch->out, STDOUT_FILENO) < 0 || dup2(launch->err, STDERR_FILENO) < 0)
        return "redirect the output of";
    if (account->uid != geteuid() && (setgroups(account->group_count, account->groups) != 0 ||
                                      setgid(account->gid) != 0 || setuid(account->uid) != 0))
        return "become the user of";
    if (chdir(launch->directory ? launch->directory : "/") != 0)
        return "enter the directory of";
    reset_signals();
    execve(prepared->path, launch->words->items, prepared->environment.items);
    return "run";
}

struct failure {
    const char *step; /* a literal, so it means the same in the parent */
    int number;
};

static _Noreturn void be_child(const struct prepared *prepared, int report)
{
    const char *step = become_program(prepared);
    struct failure failure = {step, errno};
    file_write_all(report, &failure, sizeof failure);
    _exit(127);
}

/*
 * Copying our memory only to exec is a tenth of what a job costs. But a child that becomes another
 * user must never share it. Our signals are all blocked, so no handler can run in the child.
 */
static pid_t fork_program(const struct prepared *prepared, int report)
{
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t pid = prepared->account->uid == geteuid() ? vfork() : fork();
    if (pid == 0)
        be_child(prepared, report);
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    return pid;
}

static pid_t start(struct prepared *prepared, struct error *error)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0) {
        error_errno(error, "cannot make a pipe");
        return -1;
    }
    pid_t pid = fork_program(prepared, report[1]);
    struct failure failure = {"fork for", errno};
    close(report[1]);
    if (pid > 0 && read(report[0], &failure, sizeof failure) > 0) {
        waitpid(pid, NULL, 0);
        pid = -1;
    }
    close(report[0]);
    errno = failure.number;
    if (pid < 0)
        error_errno(error, "cannot %s %s", failure.step, prepared->path);
    return pid;
}

pid_t spawn_program(const struct launch *launch, struct error *error)
{
    struct account named = {0};
    errno = 0;
    if (launch->user && !account_find(&named, launch->user, error))
        return -1;
    struct prepared prepared = {.launch = launch, .account = launch->user ? &named : &own_account};
    pid_t pid = prepare(&prepared, error) ? start(&prepared, error) : -1;
    free(prepared.path);
    account_free(&named);
    strlist_free(&prepared.environment);
    return pid;
}
