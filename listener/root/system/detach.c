#include "listener/root/system/detach.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"

/* Whoever reads the warden's output would otherwise wait for the last keeper. */
static void leave_standard_streams(void)
{
    int null = open("/dev/null", O_RDWR);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
#ifndef __SANITIZE_ADDRESS__
    dup2(null, STDERR_FILENO);
#endif
    close(null);
}

pid_t detach_fork(const char *name, const int *keep, size_t keep_count)
{
    /* Blocked first: the warden's handlers would pass the child's signals to the warden. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid != 0) {
        sigprocmask(SIG_SETMASK, &before, NULL);
        return pid;
    }
    prctl(PR_SET_NAME, name);
    setsid();
    file_close_others(keep, keep_count);
    leave_standard_streams();
    return 0;
}

int detach_signals(void)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigaddset(&wanted, SIGTERM);
    sigaddset(&wanted, SIGINT);
    sigaddset(&wanted, SIGNAL_CANCEL);
    return signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);
}

int detach_next_signal(int signals)
{
    struct signalfd_siginfo info;
    return read(signals, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

int detach_sleep(int signals, int64_t span_ms)
{
    int64_t deadline_ms = clock_steady_ms() + span_ms;
    for (;;) {
        for (int number; (number = detach_next_signal(signals));)
            if (number != SIGCHLD)
                return number;
        int64_t left_ms = deadline_ms - clock_steady_ms();
        if (left_ms <= 0)
            return 0;
        poll(&(struct pollfd){.fd = signals, .events = POLLIN}, 1,
             left_ms < INT_MAX ? (int)left_ms : INT_MAX);
    }
}
