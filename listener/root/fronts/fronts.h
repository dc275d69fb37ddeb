/*
 * Keeps one front in service. A new one takes over only once it is ready, one that dies is started
 * again, and a plan whose identity no front can use falls back on the last good one.
 */
#pragma once

#include "listener/root/fronts/plan.h"

/* Takes over `plan`, and blocks until a front serves or has failed. */
bool fronts_start(struct event_base *base, const struct gateway_handler *handler,
                  void (*on_settled)(void), struct plan *plan, struct error *error);
/*
 * Takes over `plan`. `problem`, unless NULL, says why it has no identity. `on_settled` is called
 * just before a new front takes over, and when it is clear that none will.
 */
void fronts_follow(struct plan *plan, const char *problem);
bool fronts_are_settled(void);
bool fronts_are_idle(void);
bool fronts_have_fallen_back(void);
/* The plan of the last front that came into service. */
const struct plan *fronts_plan(void);
void fronts_stop(void);
