/*
 * The admin's command under a hold. It has a process group of its own, so that all of it can be
 * stopped, and it gets the terminal and job control as if the shell had started it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/base/error.h"
#include "trigger/tool.h"

struct child {
    pid_t pid; /* also its process group */
    int terminal;
    bool ended;
    int status; /* as a shell gives it */
};

/* Runs what follows "--" on the command line. Fails if that cannot be executed. */
bool child_start(struct child *child, const struct tool *tool, const char *hold,
                 struct error *error);
/*
 * Call after SIGCHLD. If the command was suspended, this suspends the tool too, and returns true
 * once that is resumed: then either child_resume() or end it.
 */
bool child_check(struct child *child);
void child_resume(struct child *child);
/* To its whole group. Returns whether any process was left to get it. */
bool child_signal(const struct child *child, int signal_number);
/* Takes the terminal back. */
void child_close(struct child *child);
