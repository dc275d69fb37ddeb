/* The system-call filter of the unprivileged programs. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

/* What a program may do, besides using the sockets and the memory that it has. */
enum calls {
    CALLS_SERVING,        /* accept connections */
    CALLS_TAKING_SOCKETS, /* that, and receive descriptors */
    CALLS_CONNECTING,     /* make TCP connections and socket pairs, and send descriptors */
    CALLS_ANY,            /* for the system's resolver: no filter, and the usual root directory */
};

/*
 * Needs no_new_privs. Fails where the kernel or the architecture has no filter, with an error that
 * reads on from the program's name.
 */
bool seccomp_install(enum calls calls, struct error *error);
