/* --help and the manual page, both made from the tables of commands and flags. */
#pragma once

#include "trigger/cli/commands.h"
#include "trigger/console.h"

/* Without a command, the overview. */
void help_print(enum channel channel, const struct command *command);
/* rouse(1), as source for scdoc. */
void help_print_manual(void);
