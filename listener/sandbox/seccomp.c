/*
 * An allow-list, as classic BPF. Any other call fails with EPERM instead of killing the process:
 * it is refused all the same, and a libc upgrade that tries something new does not take the
 * listener down on every node at once.
 */
#include "listener/sandbox/seccomp.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/net.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "listener/ipc/setup.h"

#define IS_LITTLE_ENDIAN (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)

#if defined(__x86_64__) && !defined(__ILP32__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__i386__)
#define ARCHITECTURE AUDIT_ARCH_I386
#elif defined(__aarch64__) && IS_LITTLE_ENDIAN
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#elif defined(__ARM_EABI__) && IS_LITTLE_ENDIAN
#define ARCHITECTURE AUDIT_ARCH_ARM
#elif defined(__powerpc64__) && IS_LITTLE_ENDIAN
#define ARCHITECTURE AUDIT_ARCH_PPC64LE
#elif defined(__riscv) && __riscv_xlen == 64
#define ARCHITECTURE AUDIT_ARCH_RISCV64
#endif

#ifndef ARCHITECTURE

bool seccomp_install(UNUSED enum calls calls, struct error *error)
{
    return error_set(error, "runs WITHOUT a system-call filter: this architecture has none");
}

#else

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (offset))
#define LOAD_NUMBER LOAD(offsetof(struct seccomp_data, nr))
/* Every architecture above is little-endian, so half 0 is the low one. */
#define LOAD_ARGUMENT(index, half)                                                                 \
    LOAD(offsetof(struct seccomp_data, args) + sizeof(uint64_t) * (index) +                        \
         sizeof(uint32_t) * (half))
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (value), 0, (count))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, (action))
#define PASS RETURN(SECCOMP_RET_ALLOW)

/* Each of these begins, and unless it allows the call ends, with the call's number loaded. */
#define ALLOW(call) SKIP_UNLESS(__NR_##call, 1), PASS
#define ALLOW_MASKED(call, index, mask, value)                                                     \
    SKIP_UNLESS(__NR_##call, 5), LOAD_ARGUMENT(index, 0),                                          \
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, (mask)), SKIP_UNLESS(value, 1), PASS, LOAD_NUMBER
#define ALLOW_IF(call, index, value) ALLOW_MASKED(call, index, UINT32_MAX, value)
#define ALLOW_IF_BOTH(call, load_first, first, load_second, second)                                \
    SKIP_UNLESS(__NR_##call, 6), load_first, SKIP_UNLESS(first, 3), load_second,                   \
        SKIP_UNLESS(second, 1), PASS, LOAD_NUMBER

static const struct sock_filter always[] = {
    /* Another ABI numbers its calls differently. */
    LOAD(offsetof(struct seccomp_data, arch)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0),
    RETURN(SECCOMP_RET_KILL),
    LOAD_NUMBER,

    /* Sockets that are open already. */
    ALLOW(recvfrom),
    /* With an address, MSG_FASTOPEN would make a connection. */
    ALLOW_IF_BOTH(sendto, LOAD_ARGUMENT(4, 0), 0, LOAD_ARGUMENT(4, 1), 0),
    ALLOW_IF_BOTH(setsockopt, LOAD_ARGUMENT(1, 0), IPPROTO_TCP, LOAD_ARGUMENT(2, 0), TCP_NODELAY),
    ALLOW(close),
#ifdef __NR_send
    ALLOW(send),
    ALLOW(recv),
#endif
#ifdef __NR_socketcall
    /* Here the arguments are in memory, out of the filter's sight. */
    ALLOW_IF(socketcall, 0, SYS_RECV),
    ALLOW_IF(socketcall, 0, SYS_SEND),
#endif

    /* The event loop. */
    ALLOW(epoll_ctl),
    ALLOW(epoll_pwait),
#ifdef __NR_epoll_wait
    ALLOW(epoll_wait),
#endif
#ifdef __NR_epoll_pwait2
    ALLOW(epoll_pwait2),
#endif
    ALLOW(clock_gettime),
    ALLOW(gettimeofday),
#ifdef __NR_clock_gettime64
    ALLOW(clock_gettime64),
#endif
#ifdef __NR_time
    ALLOW(time),
#endif

    /* Memory, but no new code. */
    ALLOW(brk),
#ifdef __NR_mmap2
    ALLOW_MASKED(mmap2, 2, PROT_EXEC, 0),
#else
    ALLOW_MASKED(mmap, 2, PROT_EXEC, 0),
#endif
    ALLOW(mremap),
    ALLOW(munmap),
    ALLOW_IF(madvise, 2, MADV_DONTNEED),

    /* Files that are open already, randomness, and ending. */
    ALLOW(pread64),
    ALLOW(getrandom),
    ALLOW(getpid),
    ALLOW(restart_syscall),
    ALLOW(exit_group),

#if BUILT_WITH_ASAN
    ALLOW_IF(write, 0, 2),
    ALLOW_MASKED(mprotect, 2, PROT_EXEC, 0),
    ALLOW(madvise),
    ALLOW(sigaltstack),
    ALLOW(rt_sigaction),
    ALLOW(rt_sigprocmask),
    ALLOW(gettid),
    ALLOW(futex),
    ALLOW(sched_yield),
#endif
};

static const struct sock_filter serving[] = {
    ALLOW(accept4),
    /* SHUT_RD would stop a listening socket, which the next front shares. */
    ALLOW_IF(shutdown, 1, SHUT_WR),
    ALLOW(ppoll),
#ifdef __NR_poll
    ALLOW(poll),
#endif
#ifdef __NR_ppoll_time64
    ALLOW(ppoll_time64),
#endif
#ifdef __NR_socketcall
    ALLOW_IF(socketcall, 0, SYS_ACCEPT4),
    ALLOW_IF(socketcall, 0, SYS_SHUTDOWN),
#endif
};

static const struct sock_filter taking_sockets[] = {
    ALLOW(recvmsg),
#ifdef __NR_socketcall
    ALLOW_IF(socketcall, 0, SYS_RECVMSG),
#endif
};

#define STREAM_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)
/* Only the family's usual protocol. Asking for another, such as SCTP, can load a kernel module. */
#define ALLOW_STREAM(call, family)                                                                 \
    SKIP_UNLESS(__NR_##call, 8), LOAD_ARGUMENT(0, 0), SKIP_UNLESS(family, 5), LOAD_ARGUMENT(1, 0), \
        SKIP_UNLESS(STREAM_TYPE, 3), LOAD_ARGUMENT(2, 0), SKIP_UNLESS(0, 1), PASS, LOAD_NUMBER
#define ALLOW_OPTION(call, level, name)                                                            \
    ALLOW_IF_BOTH(call, LOAD_ARGUMENT(1, 0), level, LOAD_ARGUMENT(2, 0), name)

/* A pair of stream sockets cannot be connected elsewhere, so no Unix socket is in reach. */
static const struct sock_filter connecting[] = {
    ALLOW_STREAM(socket, AF_INET),
    ALLOW_STREAM(socket, AF_INET6),
    ALLOW_STREAM(socketpair, AF_UNIX),
    ALLOW(connect),
    ALLOW(sendmsg),
    ALLOW_OPTION(getsockopt, SOL_SOCKET, SO_ERROR),
    ALLOW_OPTION(setsockopt, SOL_SOCKET, SO_KEEPALIVE),
    ALLOW_OPTION(setsockopt, IPPROTO_TCP, TCP_KEEPIDLE),
    ALLOW_OPTION(setsockopt, IPPROTO_TCP, TCP_KEEPINTVL),
    ALLOW_OPTION(setsockopt, IPPROTO_TCP, TCP_KEEPCNT),
#ifdef __NR_socketcall
    ALLOW_IF(socketcall, 0, SYS_SOCKET),
    ALLOW_IF(socketcall, 0, SYS_SOCKETPAIR),
    ALLOW_IF(socketcall, 0, SYS_CONNECT),
    ALLOW_IF(socketcall, 0, SYS_SENDMSG),
    ALLOW_IF(socketcall, 0, SYS_GETSOCKOPT),
    ALLOW_IF(socketcall, 0, SYS_SETSOCKOPT),
#endif
};

static const struct sock_filter refusal[] = {RETURN(SECCOMP_RET_ERRNO | EPERM)};

static void add(struct sock_fprog *filter, const struct sock_filter *rules, size_t size)
{
    memcpy(filter->filter + filter->len, rules, size);
    filter->len += size / sizeof *rules;
}

bool seccomp_install(enum calls calls, struct error *error)
{
    struct sock_filter program[COUNT_OF(always) + COUNT_OF(serving) + COUNT_OF(taking_sockets) +
                               COUNT_OF(connecting) + COUNT_OF(refusal)];
    struct sock_fprog filter = {0, program};
    add(&filter, always, sizeof always);
    if (calls == CALLS_CONNECTING)
        add(&filter, connecting, sizeof connecting);
    else
        add(&filter, serving, sizeof serving);
    if (calls == CALLS_TAKING_SOCKETS)
        add(&filter, taking_sockets, sizeof taking_sockets);
    add(&filter, refusal, sizeof refusal);
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0) == 0 ||
           error_errno(error, "runs WITHOUT a system-call filter");
}

#endif
