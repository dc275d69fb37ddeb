/* What may name a group, an action, a fact or a parameter. */
#pragma once

#include <stdbool.h>

#include "common/protocol/name.h"

/* Stricter, since it also names an environment variable. */
bool name_check_param(const char *name, struct error *error);
/* Whether it is ping, status or actions, which go with any permission at all. */
bool name_only_looks(const char *action);
/* Whether the ACL knows this action name for an operation of the listener's own. */
bool name_is_built_in(const char *action);
/* Those names. The list ends in NULL. */
extern const char *const built_in_actions[];
