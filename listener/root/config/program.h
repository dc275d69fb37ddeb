/* Finds an action's program, and whether anyone but root could have changed it. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"
#include "common/base/strlist.h"

/* The path of a program, looked up in ACTION_PATH if it is a bare name; to be freed. Or NULL. */
char *program_locate(const char *program, struct error *error);
/*
 * ownership_check_for() on the program, and on the script if the program is an interpreter.
 * `directory` is where it will run, or NULL for /.
 */
bool program_is_trusted(const char *path, const struct strlist *words, const char *directory,
                        uid_t runs_as, struct error *error);
