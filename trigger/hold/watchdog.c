#include "trigger/hold/watchdog.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "trigger/process/status.h"

/* poll() does not count the time for which the machine sleeps, so no wait is longer than this. */
#define TICK_MS 50

struct watchdog {
    int socket; /* -1 once the tool is gone */
    pid_t command;
    int64_t margin_ms;
    int64_t deadline_ms;
    bool hold_lost;
    int64_t kill_at_ms; /* 0 until the command has been told to stop */
};

struct proc_entry {
    pid_t pid;
    pid_t parent;
};

bool watchdog_send(int socket, enum watchdog_event event, int64_t value)
{
    struct watchdog_message message = {event, value};
    return send(socket, &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof message;
}

/* 0 for a process that is gone. */
static pid_t parent_of(const char *pid)
{
    char path[64];
    struct buffer stat = {0};
    struct error unused;
    snprintf(path, sizeof path, "/proc/%s/stat", pid);
    file_read(path, 4096, &stat, &unused);
    /* "PID (NAME) STATE PARENT", in which the name may hold anything. */
    const char *end = strrchr(buffer_text(&stat), ')');
    pid_t parent =
        end && strlen(end) > strlen(") S ") ? (pid_t)strtol(end + strlen(") S "), NULL, 10) : 0;
    buffer_free(&stat);
    return parent;
}

/*
 * Signals every descendant, and returns how many there were. A process group would miss those that
 * left it. Orphans are found too, since they become children of the watchdog.
 */
static size_t signal_tree(const struct watchdog *dog, int signal_number)
{
    struct strlist names = {0};
    struct error unused;
    if (!directory_list("/proc", &names, &unused))
        return kill(-dog->command, signal_number) == 0;
    struct proc_entry *all = xcalloc(names.count + 1, sizeof *all);
    size_t count = 1;
    all[0].pid = getpid();
    for (size_t i = 0; i < names.count; i++)
        if (text_made_of(names.items[i], TEXT_DIGITS))
            all[count++] = (struct proc_entry){(pid_t)strtol(names.items[i], NULL, 10),
                                               parent_of(names.items[i])};
    /* The tree gathers at the front of the array, parents first. */
    size_t found = 1;
    for (size_t parent = 0; parent < found; parent++) {
        for (size_t i = found; i < count; i++) {
            struct proc_entry each = all[i];
            if (each.parent != all[parent].pid)
                continue;
            all[i] = all[found];
            all[found++] = each;
            kill(each.pid, signal_number);
        }
    }
    free(all);
    strlist_free(&names);
    return found - 1;
}

static _Noreturn void leave(const struct watchdog *dog, enum watchdog_event event, int64_t value)
{
    watchdog_send(dog->socket, event, value);
    _exit(0);
}

static void read_orders(struct watchdog *dog)
{
    while (dog->socket >= 0) {
        struct watchdog_message message;
        ssize_t length = recv(dog->socket, &message, sizeof message, MSG_DONTWAIT);
        if (length < 0 && errno == EAGAIN)
            return;
        if (length != sizeof message) {
            dog->socket = -1;
            dog->hold_lost = true;
        } else if (message.event == WATCHDOG_SIGNAL) {
            /* A suspended command must not wake up under a hold that has lapsed meanwhile. */
            if (clock_steady_ms() < dog->deadline_ms)
                kill(-dog->command, (int)message.value);
        } else {
            dog->hold_lost |= !message.value;
            dog->deadline_ms = message.value ? message.value : dog->deadline_ms;
        }
    }
}

static void keep_deadline(struct watchdog *dog)
{
    int64_t now_ms = clock_steady_ms();
    int64_t grace_ms = dog->margin_ms / 2;
    if (!dog->kill_at_ms && (dog->hold_lost || now_ms >= dog->deadline_ms - dog->margin_ms)) {
        dog->kill_at_ms = now_ms + grace_ms < dog->deadline_ms - grace_ms
                              ? now_ms + grace_ms
                              : dog->deadline_ms - grace_ms;
        if (now_ms < dog->kill_at_ms) {
            signal_tree(dog, SIGTERM);
            signal_tree(dog, SIGCONT);
        } else {
            dog->kill_at_ms = now_ms;
        }
        watchdog_send(dog->socket, WATCHDOG_STOPPING, 0);
    }
    if (!dog->kill_at_ms || now_ms < dog->kill_at_ms)
        return;
    /* On every tick, since a process can fork between being found and being killed. */
    size_t left = signal_tree(dog, SIGKILL);
    /* What outlasts KILL is another user's, or is stuck in the kernel. */
    if (now_ms >= dog->kill_at_ms + dog->margin_ms + SECOND_MS)
        leave(dog, WATCHDOG_STOPPED, (int64_t)left);
}

static void reap(const struct watchdog *dog)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0) {
        if (pid != dog->command || dog->kill_at_ms)
            continue;
        if (WIFSTOPPED(status))
            watchdog_send(dog->socket, WATCHDOG_SUSPENDED, WSTOPSIG(status));
        else
            leave(dog, WATCHDOG_EXITED,
                  WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNALLED + WTERMSIG(status));
    }
    if (pid < 0)
        leave(dog, WATCHDOG_STOPPED, 0); /* no child is left */
}

/* Returns only after a failure, with errno set. */
static void become_command(const struct watchdog_setup *setup, const sigset_t *mask, pid_t parent)
{
    setpgid(0, 0);
    if (setup->terminal >= 0)
        tcsetpgrp(setup->terminal, getpid());
    static const int changed[] = {SIGINT, SIGTERM, SIGQUIT, SIGPIPE, SIGTSTP, SIGTTOU};
    for (size_t i = 0; i < COUNT_OF(changed); i++)
        signal(changed[i], SIG_DFL);
    sigprocmask(SIG_SETMASK, mask, NULL);
    setrlimit(RLIMIT_NOFILE, &setup->descriptors);
    /* Without the watchdog, nothing would keep it within the hold. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
        setenv("ROUSE_HOLD", setup->hold, true) == 0)
        execvp(setup->argv[0], setup->argv);
}

/* Every signal is blocked here. `mask` is the one for the command. */
static _Noreturn void watch(const struct watchdog_setup *setup, int socket, const sigset_t *mask)
{
    struct watchdog dog = {socket, .margin_ms = setup->margin_ms,
                           .deadline_ms = setup->deadline_ms};
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    int ended = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    pid_t self = getpid();
    /* A group of its own keeps it clear of what a shell or a CI runner sends to the tool's. */
    bool ready = ended >= 0 && setpgid(0, 0) == 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
    dog.command = ready ? fork() : -1;
    if (dog.command < 0)
        leave(&dog, WATCHDOG_UNRUNNABLE, errno);
    if (dog.command == 0) {
        become_command(setup, mask, self);
        watchdog_send(socket, WATCHDOG_UNRUNNABLE, errno);
        _exit(STATUS_HOLD_FAILED);
    }
    setpgid(dog.command, dog.command);
    watchdog_send(socket, WATCHDOG_STARTED, dog.command);
    prctl(PR_SET_NAME, "hold-watchdog");
    file_close_others((int[]){socket, ended, setup->lock}, 3);
    for (;;) {
        struct signalfd_siginfo unused;
        poll((struct pollfd[]){{dog.socket, POLLIN, 0}, {ended, POLLIN, 0}}, 2, TICK_MS);
        UNUSED ssize_t length = read(ended, &unused, sizeof unused);
        read_orders(&dog);
        keep_deadline(&dog);
        reap(&dog);
    }
}

pid_t watchdog_start(const struct watchdog_setup *setup, int *socket, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        error_errno(error, "cannot run %s", setup->argv[0]);
        return -1;
    }
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        watch(setup, ends[1], &before);
    }
    if (pid < 0) {
        error_errno(error, "cannot run %s", setup->argv[0]);
        close(ends[0]);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    *socket = ends[0];
    return pid;
}
