/* Runs an executable inventory source, which may fail, hang or print without end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/error.h"

/*
 * Runs the path `arguments[0]` and adds what it prints to `output`. Its standard error is ours.
 * Anything but exit 0 in time is a failure, and then its whole process group is ended.
 */
bool program_run(const char *const *arguments, int64_t timeout_ms, struct buffer *output,
                 struct error *error);
