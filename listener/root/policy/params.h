/* Checks a caller's parameters against an action. The caller's text is distrusted throughout. */
#pragma once

#include <jansson.h>

#include "listener/root/config/action.h"

bool params_check_pattern(const char *pattern, struct error *error);
/* The value as the action gets it, to be freed; or NULL, with what would be accepted. */
char *params_normalise(const struct param *param, const char *value, struct error *error);
/*
 * `given` is an object of strings, or NULL. Returns a new object with every parameter of the
 * action, defaults filled in and null for the absent; or NULL.
 */
json_t *params_resolve(const struct action *action, const json_t *given, struct error *error);
