/* Whoever can change a file that root obeys is root. This finds out whether anyone else can. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/error.h"

/*
 * Whether only root, our own user and `also` can change `path`, or any directory or link on the way
 * to it. A path that does not exist passes as far as it goes; opening it reports that.
 */
bool ownership_check_for(const char *path, uid_t also, struct error *error);
bool ownership_check(const char *path, struct error *error);
