/* The local control socket. Only root and the listener's owner get past accept(). */
#pragma once

#include "listener/root/fronts/gateway.h"

/* Calls bind() or connect() on the socket in `directory`, however long that path is. */
bool control_reach(int fd, const char *directory, bool bind_it);

/* Borrows `handler`. */
bool control_start(struct event_base *base, const struct gateway_settings *settings,
                   const struct gateway_handler *handler, struct error *error);
bool control_is_idle(void);
void control_stop(void);
