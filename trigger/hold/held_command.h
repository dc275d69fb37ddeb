/*
 * The admin's command under a hold. It has a process group of its own, so that all of it can be
 * stopped, and it gets the terminal and job control as if the shell had started it.
 */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

#include "common/base/error.h"

struct held_command {
    pid_t pid; /* also its process group */
    int terminal;
    bool ended;
    int status; /* as a shell gives it */
};

/* `hold` becomes its ROUSE_HOLD. Fails if it cannot be executed. */
bool held_command_start(struct held_command *command, char *const *argv,
                        const struct rlimit *descriptors, const char *hold, struct error *error);
/*
 * Call after SIGCHLD. If the command was suspended, this suspends the tool too, and returns true
 * once that is resumed: then either child_resume() or end it.
 */
bool held_command_check(struct held_command *command);
void held_command_resume(struct held_command *command);
/* To its whole group. Returns whether any process was left to get it. */
bool held_command_signal(const struct held_command *command, int signal_number);
/* Takes the terminal back. */
void held_command_close(struct held_command *command);
