/* Every subcommand. Dispatch, help, completion and the manual read this table. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"

struct tool;

/* What the first word after the command is, for completion. Targets follow it. */
enum operand {
    OPERAND_TARGET,
    OPERAND_NONE,
    OPERAND_ACTION,
    OPERAND_JOB,
    OPERAND_FILE,
    OPERAND_COMMAND,
};

#define COMMAND_EXAMPLES_MAX 4

struct command {
    const char *name;
    const char *usage;
    const char *summary;
    const char *details;
    const char *examples[COMMAND_EXAMPLES_MAX];
    uint64_t flags;
    enum operand first;
    bool runs_program; /* what follows "--" */
    bool paced;        /* the pacing defaults of rouse.conf apply */
    bool own_config;   /* it loads the configuration itself, if at all */
    /* Returns the exit status. */
    int (*perform)(struct tool *tool);
};

/* Ends with {0}. */
extern const struct command command_table[];

const struct command *command_find(const char *name, struct error *error);
