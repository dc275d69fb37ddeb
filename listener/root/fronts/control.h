/*
 * The local control socket. Only root and the listener's owner get past accept(). It takes the
 * same JSON as the network does, so any version of `roused --request` can talk to any listener.
 */
#pragma once

#include "listener/root/fronts/relay.h"

struct control;

/* Calls bind() or connect() on the socket in `directory`, however long that path is. */
bool control_reach(int fd, const char *directory, bool bind_it);

/* Waits a moment for state_dir, and then uses runtime_dir. Borrows `receiver`. */
struct control *control_start(struct event_base *loop, const struct fronts_settings *settings,
                              const struct receiver *receiver, struct error *error);
/* Both accept NULL. */
bool control_is_idle(const struct control *control);
void control_stop(struct control *control);
