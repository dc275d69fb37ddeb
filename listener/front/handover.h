/* Takes the streams that came through the broker from the uplink, which it distrusts. */
#pragma once

#include <event2/event.h>

#include "listener/ipc/setup.h"

/* Does nothing without a broker. Borrows `setup`. */
void handover_start(struct event_base *base, const struct front_setup *setup);
/* Streams that are waiting go to the next front. */
void handover_stop(void);
