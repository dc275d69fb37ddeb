/* Takes up the jobs, runs and hold that an earlier warden left open. */
#pragma once

#include "listener/root/serve/scheduler.h"

/* It blocks on reading, and so is for before the loop runs. */
void recovery_run(struct scheduler *scheduler);
