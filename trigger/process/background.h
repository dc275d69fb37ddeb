/*
 * --detach. The tool forks before it does anything else, because its helpers die with the process
 * that started them. The parent only waits, while the child asks its questions and makes its checks
 * at the terminal, and exits once the child has left it.
 */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

/* Returns in the child only. If that ends without leaving, the parent exits with its status. */
bool background_prepare(struct error *error);
/* Whether that was called, so that nothing which lasts may keep the caller's streams open. */
bool background_is_wanted(void);
/* Leaves the session, appends all further output to `log_path`, and has the parent exit 0. */
void background_enter(const char *log_path);
