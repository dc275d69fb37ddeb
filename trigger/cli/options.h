/* The command line, read by the tables of commands and flags. Values are checked as they enter. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/strlist.h"
#include "common/base/units.h"
#include "trigger/cli/flags.h"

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
    bool flags[FLAG_COUNT];
    enum operand first;
    bool runs_program; /* what follows "--" */
    bool paced;        /* the pacing defaults of rouse.conf apply */
    bool own_config;   /* it loads the configuration itself, if at all */
    /* Returns the exit status. */
    int (*perform)(struct tool *tool);
};

struct options {
    const struct command *table;      /* every command; it ends with {0} */
    const struct command *command;    /* NULL if none was named */
    struct strlist words;             /* what follows it, without the flags */
    struct strlist program;           /* what follows "--", for a command that runs one */
    struct strlist given[FLAG_COUNT]; /* a switch has the value "" */
    const char *defaults[FLAG_COUNT]; /* borrowed from the configuration */
};

const struct command *command_find(const struct command *table, const char *name,
                                   struct error *error);

/* Set `table`, and perhaps `command`. `arguments` ends in NULL. Free the result either way. */
bool options_parse(struct options *options, char *const *arguments, struct error *error);
/* The flag that a word such as "--tag=x" or "-t" names, preferring those of `command`; or -1. */
int options_find_flag(const struct command *command, const char *word);
void options_free(struct options *options);

/* On the command line, as opposed to the configuration. */
bool option_given(const struct options *options, enum flag flag);
/* These three take the command line, then the configuration, then NULL or `otherwise`. */
const char *option_text(const struct options *options, enum flag flag);
int64_t option_span_ms(const struct options *options, enum flag flag, int64_t otherwise);
int64_t option_number(const struct options *options, enum flag flag, int64_t otherwise);
/* False if it is not set. */
bool option_share(const struct options *options, enum flag flag, struct share *share);
