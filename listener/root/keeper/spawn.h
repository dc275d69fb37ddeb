/* Starts a program with nothing inherited: a fresh environment, descriptors, umask and signals. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"
#include "common/base/strlist.h"

struct launch {
    const struct strlist *words;
    const struct strlist *variables; /* "NAME=value", added to the basic ones; the last one wins */
    const char *user;                /* NULL: our own */
    const char *directory;           /* NULL: / */
    int out;
    int err;
};

/*
 * Call once in the warden, after its signal handlers are set. It gets more descriptors, and is
 * spared by the OOM killer.
 */
void spawn_set_up(void);
/*
 * For a child of detach_fork(). The program leads a new session. Returns its pid; or -1, and then
 * error_is_shortage(errno) tells whether to try again.
 */
pid_t spawn_program(const struct launch *launch, struct error *error);
