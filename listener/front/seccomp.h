/* The front's system-call filter. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

/* Needs no_new_privs. Fails where the kernel or the architecture has no filter. */
bool seccomp_install(struct error *error);
