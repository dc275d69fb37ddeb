/* The warden: the process that has root, decides, queues and records. It never sees the network. */
#pragma once

#include "listener/root/fronts/fronts.h"
#include <event2/event.h>

#include "listener/root/policy/policy.h"

/* Returns the exit status: 2 for a broken configuration, 1 for what may pass if tried again. */
int warden_serve(const char *config_path);

/* For the warden's own parts. The configuration may be another at each turn of the loop. */
const struct policy *warden_policy(void);
const struct config *warden_config(void);
/* A new list of sentences, one for each way in which the files on disk are not in force. */
json_t *warden_troubles(void);
/* A new refusal for a hold or an exclusive action, while the engine is in doubt. Otherwise NULL. */
json_t *warden_doubt_locks(void);
struct event_base *warden_loop(void);
struct fronts *warden_fronts(void);
/* Something happened: in a moment, catch up on the chores and see whether to idle out. */
void warden_stir(void);
void warden_arm(struct event *timer, int64_t span_ms);
