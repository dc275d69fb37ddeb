/* Names that mean something to the listener itself: permissions, and parameters. */
#pragma once

#include <stdbool.h>

#include "common/protocol/name.h"

#define PERMISSION_FACTS "facts"
#define PERMISSION_HOLD "hold"
#define PERMISSION_RELEASE_ANY "release-any"
#define PERMISSION_CRL "crl"
#define PERMISSION_DISABLE "disable"
#define PERMISSION_AUDIT "audit"
#define PERMISSION_DIFF "diff"
#define PERMISSION_ENFORCE "enforce"

/* Stricter than name_check(), since it also names an environment variable. */
bool name_check_param(const char *name, struct error *error);
/* Whether it is ping, status or actions, which go with any permission at all. */
bool name_only_looks(const char *action);
/* Whether the ACL knows this action name for an operation of the listener's own. */
bool name_is_built_in(const char *action);
/* Those names. The list ends in NULL. */
extern const char *const built_in_actions[];
/*
 * Whether it is one of them that came after the first release. So that an upgrade grants nothing,
 * `*` leaves it out, and where a site has an action of that name, the name means the action.
 */
bool name_is_added_permission(const char *action);
