/* The listener's log, on stderr. It never blocks: a line that cannot be written now is counted. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/alloc.h"

/* For the warden, whose log may be a file. Then only its loop may log. */
void log_guard_against_stalls(void);

/* Arguments may come from strangers: control characters are escaped. */
void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void log_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* To syslog or systemd; dropped rather than waited for. A path may start with @, for abstract. */
void log_send_datagram(const char *path, const char *bytes, size_t length);

/* Rations what others can make us write: a burst, then a trickle. Start from {.what = "..."}. */
struct ration {
    const char *what;
    int64_t paid_until_ms;
    int64_t dropped;
};
/* Whether one more may be written. Logs how many were dropped once there is room again. */
bool ration_take(struct ration *ration);
