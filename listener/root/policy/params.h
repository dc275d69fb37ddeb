/* Checks a caller's parameters against an action. The caller's text is distrusted throughout. */
#pragma once

#include "common/base/strmap.h"
#include "listener/root/policy/action.h"

bool params_check_pattern(const char *pattern, struct error *error);
/* The value as the action gets it, to be freed; or NULL, with what would be accepted. */
char *params_normalise(const struct param *param, const char *value, struct error *error);
/* Fills an empty `values` with every parameter of the action: as given, its default, or NULL. */
bool params_resolve(const struct action *action, const struct strmap *given, struct strmap *values,
                    struct error *error);
/* Adds name=value words. Free `params` either way. */
bool params_from_words(char **words, int count, struct strmap *params, struct error *error);
