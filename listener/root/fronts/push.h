/*
 * CRLs that callers push. Each is judged by a checker of its own, one at a time, so that two
 * pushes for different CAs cannot undo each other. The warden only stores what comes back, and
 * every front verifies that again.
 */
#pragma once

#include "listener/root/fronts/child.h"

struct pushes;

/* Borrows both. `on_stored` must have the files read again, and so pause and later resume this. */
struct pushes *pushes_new(struct launcher *launcher, const struct fronts_settings *settings,
                          void (*on_stored)(void *context), void *context);
void pushes_add(struct pushes *pushes, const char *bytes, size_t length, crl_done *done,
                void *context);
/* The files in force may be about to change. */
void pushes_pause(struct pushes *pushes);
/* Whatever was stored has been read. Borrows `in_force`, which is NULL if no front can be had. */
void pushes_resume(struct pushes *pushes, const struct snapshot *in_force);
bool pushes_are_idle(const struct pushes *pushes);
/* Answers those that are still waiting. */
void pushes_free(struct pushes *pushes);
