/* What the shell may offer next, from the tables, the inventory and the job records. */
#pragma once

#include <stddef.h>

#include "trigger/tool.h"

/*
 * `words` follow the program's name, and the last is the one being typed. Prints a candidate a
 * line, or ":files" or ":commands" for the shell to find those itself. It contacts no node.
 */
void complete_print(struct tool *tool, char **words, size_t count);
