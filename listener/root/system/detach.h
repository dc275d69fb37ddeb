/* Forks a process that keeps nothing of the warden's but its memory, and can outlive it. */
#pragma once

#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* What the warden sends a keeper to end its run or hold. TERM means that the node is going down. */
#define SIGNAL_CANCEL SIGUSR1

/* Process names. None contains "roused", so that "pkill roused" disturbs no run. */
#define NAME_KEEPER "rouse-keeper"
#define NAME_HOLD "rouse-hold"
#define NAME_CHORE "rouse-chore" /* facts and pruning */
/* Puppet respects its run lock only while the holder has a name like this. */
#define NAME_PUPPET_LOCKER "rouse-puppet"

/*
 * Like fork(). The child has its own session, every signal blocked, and of our descriptors only
 * `keep`. It must leave through _exit().
 */
pid_t detach_fork(const char *name, const int *keep, size_t keep_count);
/* A descriptor that delivers CHLD, TERM, INT and SIGNAL_CANCEL to such a child. */
int detach_signals(void);
/* The next signal from it, or 0. */
int detach_next_signal(int signals);
/* Sleeps, unless TERM, INT or SIGNAL_CANCEL comes first. Returns that signal, or 0. */
int detach_sleep(int signals, int64_t span_ms);
