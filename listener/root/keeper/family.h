/* Finds everything that a run started, in /proc: a process group misses children that left it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* Every run has this variable, whose value is the run's id. */
#define FAMILY_MARK "ROUSE_RUN"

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

struct family {
    pid_t reaper;       /* a live keeper: orphans become its children, so it needs nothing else */
    const char *run_id; /* after its death: the mark, and whichever members are already known */
    struct process *members;
    size_t count;
};

void family_add(struct family *family, const struct process *process);
/*
 * Signals every member, and returns how many there were, or -1 without /proc. Signal 0 only counts.
 * A listener that the run restarted is no member.
 */
int family_signal(struct family *family, int signal_number);
void family_free(struct family *family);
