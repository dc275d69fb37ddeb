/* What /proc says about a process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process {
    pid_t pid;
    pid_t parent;
    pid_t session;
    int64_t started; /* in ticks since boot */
    bool dead;
    char name[32];
};

bool process_read(pid_t pid, struct process *process);
/* The present, on the clock of `started`. */
int64_t process_clock(void);
/* Whether it had `pid` at that time, which must be of this boot. A later owner started later. */
bool process_is(const struct process *process, pid_t pid, int64_t seen_at);
/* Whether one of the NUL-separated strings in /proc/PID/FILE matches the text_glob() pattern. */
bool process_mentions(pid_t pid, const char *file, const char *pattern);
bool process_descends_from(pid_t pid, pid_t ancestor);
/* Whether it runs the same program as this process, as the same user. A name proves nothing. */
bool process_runs_our_program(pid_t pid);
