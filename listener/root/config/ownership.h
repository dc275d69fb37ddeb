/* Whoever can change a file that root obeys is root. This finds out whether anyone else can. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/base/error.h"

/*
 * Whether only root, our own user and `also` can change `path`, or any directory or link on the way
 * to it. A path that does not exist fails, with errno ENOENT: in a directory like /tmp, anyone
 * could make it between this check and its use.
 */
bool ownership_check_for(const char *path, uid_t also, struct error *error);
bool ownership_check(const char *path, struct error *error);
/* For a directory that need not exist yet. Check again before using what is in it. */
bool ownership_check_so_far(const char *path, struct error *error);
