/* An action's command line: {name} is replaced inside its word, and never makes a second word. */
#pragma once

#include "common/base/strmap.h"
#include "listener/root/policy/action.h"

/* Whether every placeholder is declared. Notes whether {lock_file} is among them. */
bool command_check(const struct action *action, bool *names_lock_file, struct error *error);
/* `values` is from params_resolve(). Free `words` either way. */
bool command_build(const struct action *action, const struct strmap *values, const char *lock_file,
                   struct strlist *words, struct error *error);
/* Whether a parameter lands in the script of an "sh -c", where it would be code. */
bool command_feeds_shell(const struct action *action);
/* The word that names an interpreter's script, or NULL if there is none or it is given inline. */
const char *command_script(const char *path, const struct strlist *words);
