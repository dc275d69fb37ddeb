/*
 * Takes up the jobs, runs and hold that an earlier warden left open. What cannot be read is tried
 * again, and until then the scheduler counts as unsure of what is running.
 */
#pragma once

#include "listener/root/serve/scheduler.h"

/* Blocks for the first try, and so is for before the loop runs. NULL if that was enough. */
struct recovery *recovery_start(struct scheduler *scheduler);
void recovery_free(struct recovery *recovery);
