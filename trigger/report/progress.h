/* The live bar at the foot of a terminal, and the failures that scroll past above it. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "trigger/job/result.h"
#include "trigger/targets/host.h"

struct progress;

/* NULL when stderr is no terminal. The other functions take NULL, and then do nothing. */
struct progress *progress_new(struct event_base *base, const struct hosts *hosts);
void progress_active(struct progress *progress, size_t host, bool active);
void progress_paused(struct progress *progress, int64_t until_ms);
void progress_result(struct progress *progress, size_t host, const struct result *result);
/* Takes the bar off the screen. */
void progress_free(struct progress *progress);
