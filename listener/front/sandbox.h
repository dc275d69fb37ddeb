/* Gives up, for good, everything that handling open descriptors does not need. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/base/error.h"
#include "common/base/strlist.h"

/*
 * As root, becomes `uid` in an empty root directory, and fails if it cannot become that user.
 * A layer that this system does not offer is left out, with a warning.
 */
bool sandbox_enter(uid_t uid, gid_t gid, struct strlist *warnings, struct error *error);
