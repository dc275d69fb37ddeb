/* The live bar at the foot of a terminal, and the failures that scroll past above it. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "trigger/net/answer.h"
#include "trigger/process/console.h"
#include "trigger/targets/host.h"

struct progress_bar;

/* NULL when stderr is no terminal. The other functions take NULL, and then do nothing. */
struct progress_bar *progress_new(struct event_base *base, const struct hosts *hosts);
void progress_active(struct progress_bar *progress, size_t host, bool active);
void progress_paused(struct progress_bar *progress, int64_t until_ms);
void progress_answer(struct progress_bar *progress, size_t host, const struct answer *answer);
/* Shows the failures so far, and takes the bar off the screen until the loop runs again. */
void progress_hide(struct progress_bar *progress);
/* Takes the bar off the screen. */
void progress_free(struct progress_bar *progress);
