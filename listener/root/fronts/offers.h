/*
 * CRLs that callers push. Each is judged by a checker of its own, one at a time, so that two
 * offers for different CAs cannot undo each other. The warden only stores what comes back, and
 * every front verifies that again.
 */
#pragma once

#include "listener/root/fronts/gateway.h"

/* Borrows `settings`. `on_stored` must have the fronts take up the new file. */
void offers_start(struct event_base *base, const struct gateway_settings *settings,
                  void (*on_stored)(void));
/* The fronts have settled: whatever was stored is about to be in force. */
void offers_resume(void);
/* Answers those that are still waiting. */
void offers_stop(void);
