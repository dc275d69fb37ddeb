/* Gives up, for good, everything that handling open descriptors does not need. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/base/error.h"
#include "common/base/strlist.h"
#include "listener/sandbox/seccomp.h"

struct confinement {
    const char *name; /* such as "the front", for messages */
    uid_t uid;
    gid_t gid;
    size_t descriptors_max;
    size_t memory_max;
    enum calls calls;
};

/*
 * As root, becomes `uid` in an empty root directory, and fails if it cannot become that user.
 * A layer that this system does not offer is left out, with a warning.
 */
bool sandbox_enter(const struct confinement *confinement, struct strlist *warnings,
                   struct error *error);
/* To standard output, a socket: the sandbox has send(), but not write(). Exits if that fails. */
void sandbox_send(const char *bytes, size_t length);
