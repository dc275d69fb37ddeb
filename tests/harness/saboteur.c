/*
 * A library for LD_PRELOAD that steps one program's clock, slows its syncs and fails its I/O and
 * forks. It takes its orders from a file that saboteur.py changes while the program runs.
 */
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* saboteur.py has the same bits and the same layout. */
enum call {
    OPEN = 1,
    READ = 2,
    WRITE = 4,
    SYNC = 8,
    RENAME = 16,
    FORK = 32,
    EXEC_FORK = 64
};

struct orders {
    _Atomic int64_t clock_step_s;
    _Atomic int64_t sync_delay_ms;
    _Atomic int64_t failing_io;
    _Atomic int64_t failing_forks;
    _Atomic int64_t error;
    _Atomic int64_t failures;
    _Atomic int64_t syncs;
    char prefix[PATH_MAX];
};

static struct orders no_orders;
static struct orders *orders = &no_orders;

#define NEXT(function, symbol)                                                                     \
    static __typeof__(function) *_Atomic next;                                                     \
    if (!next)                                                                                     \
    next = dlsym(RTLD_NEXT, symbol)

__attribute__((constructor)) static void read_orders(void)
{
    const char *path = getenv("ROUSE_TEST_ORDERS");
    if (!path)
        return;
    int fd = open(path, O_RDWR);
    void *shared = mmap(NULL, sizeof *orders, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        abort();
    close(fd);
    orders = shared;
}

static bool fail_with(int error)
{
    orders->failures++;
    errno = error;
    return true;
}

static bool path_fails(enum call call, const char *path)
{
    return (orders->failing_io & call) &&
           strncmp(path, orders->prefix, strlen(orders->prefix)) == 0 &&
           fail_with((int)orders->error);
}

static bool descriptor_fails(enum call call, int fd)
{
    if (!(orders->failing_io & call))
        return false;
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && path_fails(call, path);
}

static bool name_fails(enum call call, int directory, const char *name)
{
    return *name == '/' ? path_fails(call, name) : descriptor_fails(call, directory);
}

static bool fork_fails(enum call call)
{
    return (orders->failing_forks & call) && fail_with(EAGAIN);
}

/* The C library's headers give the parameters reserved names. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

static int open_in(int directory, const char *name, int flags, va_list rest)
{
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    mode_t mode = creates ? va_arg(rest, mode_t) : 0;
    if (name_fails(OPEN, directory, name))
        return -1;
    return (int)syscall(SYS_openat, directory, name, flags | O_LARGEFILE, mode);
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_in(AT_FDCWD, path, flags, rest);
    va_end(rest);
    return fd;
}

int openat(int directory, const char *name, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_in(directory, name, flags, rest);
    va_end(rest);
    return fd;
}

FILE *fopen(const char *path, const char *mode)
{
    NEXT(fopen, "fopen64");
    return path_fails(OPEN, path) ? NULL : next(path, mode);
}

ssize_t read(int fd, void *data, size_t size)
{
    NEXT(read, "read");
    return descriptor_fails(READ, fd) ? -1 : next(fd, data, size);
}

ssize_t write(int fd, const void *data, size_t size)
{
    NEXT(write, "write");
    return descriptor_fails(WRITE, fd) ? -1 : next(fd, data, size);
}

int rename(const char *from, const char *to)
{
    NEXT(rename, "rename");
    return path_fails(RENAME, to) ? -1 : next(from, to);
}

static int sync_slowly(long number, int fd)
{
    orders->syncs++;
    if (orders->sync_delay_ms)
        usleep((useconds_t)orders->sync_delay_ms * 1000);
    return descriptor_fails(SYNC, fd) ? -1 : (int)syscall(number, fd);
}

int fsync(int fd)
{
    return sync_slowly(SYS_fsync, fd);
}

int fdatasync(int fd)
{
    return sync_slowly(SYS_fdatasync, fd);
}

int syncfs(int fd)
{
    return sync_slowly(SYS_syncfs, fd);
}

pid_t fork(void)
{
    NEXT(fork, "fork");
    return fork_fails(FORK) ? -1 : next();
}

/* The child would destroy this function's frame, so it must compile to a tail call. */
pid_t vfork(void)
{
    NEXT(fork, "vfork");
    if (fork_fails(EXEC_FORK))
        return -1;
    return next();
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                   void *argument)
{
    NEXT(pthread_create, "pthread_create");
    return fork_fails(FORK) ? EAGAIN : next(thread, attributes, body, argument);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    NEXT(clock_gettime, "clock_gettime");
    int result = next(clock, now);
    if (result == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
        now->tv_sec += orders->clock_step_s;
    return result;
}

time_t time(time_t *copy)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (copy)
        *copy = now.tv_sec;
    return now.tv_sec;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
