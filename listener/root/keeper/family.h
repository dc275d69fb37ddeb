/* Finds everything that a run started, in /proc: a process group misses children that left it. */
#pragma once

#include <stddef.h>

#include "listener/root/system/process.h"

/* Every run has this variable, whose value is the run's id. */
#define FAMILY_MARK "ROUSE_RUN"

struct family {
    pid_t reaper;       /* a live keeper: orphans become its children, so it needs nothing else */
    const char *run_id; /* after its death: the mark, and whichever members are already known */
    struct process *members;
    size_t count;
};

void family_add(struct family *family, const struct process *process);
/*
 * Signals every member, and returns how many there were, or -1 if /proc could not be read. Signal 0
 * only counts. A listener that the run restarted is no member.
 */
int family_signal(struct family *family, int signal_number);
void family_free(struct family *family);
