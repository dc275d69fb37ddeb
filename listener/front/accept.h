/* Accepts connections on the sockets that the warden passed down, and applies allow_from. */
#pragma once

#include <event2/event.h>

#include "listener/ipc/setup.h"

/* Borrows `setup`. */
void accept_start(struct event_base *base, const struct front_setup *setup);
/* Closes this process's descriptors. Connections in the backlogs go to the next front. */
void accept_stop(void);
