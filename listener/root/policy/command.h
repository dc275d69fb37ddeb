/* An action's command line: {name} is replaced inside its word, and never makes a second word. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "listener/root/config/action.h"

/* Whether every placeholder is declared. Notes whether {lock_file} is among them. */
bool command_check(const struct action *action, bool *names_lock_file, struct error *error);
/* `values` is from params_resolve(). Free `words` either way. */
bool command_build(const struct action *action, const json_t *values, const char *lock_file,
                   struct strlist *words, struct error *error);
/* Whether a parameter lands in the script of an "sh -c", where it would be code. */
bool command_feeds_shell(const struct action *action);

/* The path of a program, looked up in ACTION_PATH if it is a bare name; to be freed. Or NULL. */
char *command_locate(const char *program, struct error *error);
/*
 * ownership_check_for() on the program, and on the script if the program is an interpreter.
 * `directory` is where it will run, or NULL for /.
 */
bool command_is_trusted(const char *path, const struct strlist *words, const char *directory,
                        uid_t runs_as, struct error *error);
