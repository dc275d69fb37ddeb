/* The system-call filter of the unprivileged programs. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

/*
 * Needs no_new_privs. Fails where the kernel or the architecture has no filter, with an error that
 * reads on from the program's name.
 */
bool seccomp_install(struct error *error);
