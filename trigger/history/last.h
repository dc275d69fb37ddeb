/*
 * What `last` means: the latest command from here that changed something. That is the newest job,
 * unless a command since has left a note. What hooks do does not count.
 */
#pragma once

#include "common/protocol/jobid.h"

#define LAST_COMMAND_SIZE 32

struct last {
    struct jobid job;                /* the latest; empty if there is none */
    char command[LAST_COMMAND_SIZE]; /* a later one that was about no job, or empty */
};

struct last last_find(const char *state_dir);
/* For a command that makes no record. `job` is the one that it was about, or NULL. */
void last_note(const char *state_dir, const char *command, const struct jobid *job);
