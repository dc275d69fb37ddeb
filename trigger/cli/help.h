/* --help and the manual page, both made from the tables of commands and flags. */
#pragma once

#include "trigger/cli/options.h"
#include "trigger/process/console.h"

/* Without a command, the overview. */
void help_print(enum output_stream stream, const struct command *table,
                const struct command *command);
/* rouse(1), as source for scdoc. */
void help_print_manual(const struct command *table);
