/* The command line, read by the tables of commands and flags. Values are checked as they enter. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/strlist.h"
#include "common/base/units.h"
#include "trigger/cli/commands.h"
#include "trigger/cli/flags.h"

struct options {
    const struct command *command;    /* NULL if none was named */
    struct strlist words;             /* what follows it, without the flags */
    struct strlist program;           /* what follows "--", for a command that runs one */
    struct strlist given[FLAG_COUNT]; /* a switch has the value "" */
    const char *defaults[FLAG_COUNT]; /* borrowed from the configuration */
    bool recalled[FLAG_COUNT];        /* it is in `given`, but was typed for an earlier job */
};

/* Start from {0}, or with `command` set. `arguments` ends in NULL. Free the result either way. */
bool options_parse(struct options *options, char *const *arguments, struct error *error);
/* The flag that a word such as "--tag=x" or "-t" names, preferring those of `command`; or -1. */
int options_find_flag(const struct command *command, const char *word);
bool options_set(struct options *options, enum flag flag, const char *value, struct error *error);
/* Sets a flag on behalf of an earlier job. NULL unsets it, and its default too. */
void options_recall(struct options *options, enum flag flag, const char *value);
void options_free(struct options *options);

/* On the command line, as opposed to the configuration. */
bool option_given(const struct options *options, enum flag flag);
/* Given, and not recalled. */
bool option_typed(const struct options *options, enum flag flag);
/* These three take the command line, then the configuration, then NULL or `otherwise`. */
const char *option_text(const struct options *options, enum flag flag);
int64_t option_span_ms(const struct options *options, enum flag flag, int64_t otherwise);
int64_t option_number(const struct options *options, enum flag flag, int64_t otherwise);
/* False if it is not set. */
bool option_share(const struct options *options, enum flag flag, struct share *share);
