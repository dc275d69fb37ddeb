/* Accepts connections on the sockets that the warden passed down, and applies allow_from. */
#pragma once

#include <event2/event.h>

#include "listener/front/front.h"

/* Borrows `setup`. */
void door_open(struct event_base *base, const struct front_setup *setup);
/* Closes this process's hold on the sockets. Whoever is in their backlogs meets the next front. */
void door_close(void);
