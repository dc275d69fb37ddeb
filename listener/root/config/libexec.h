/* Starts the listener's own unprivileged programs, which give up root by themselves. */
#pragma once

#include <sys/types.h>

#include "common/base/error.h"

/* A descriptor of the program; or -1, as when it is easier to tamper with than roused itself. */
int libexec_open(const char *name, struct error *error);
/* Returns only on failure. It gets nothing of our environment that it can spare. */
void libexec_execute(int program, char *const *argv, struct error *error);
/* Who they become. `user` is the setting, or NULL. Without root, this sets nothing. */
bool libexec_find_user(const char *user, uid_t *uid, gid_t *gid, struct error *error);
