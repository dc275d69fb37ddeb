/*
 * The time for which the tool itself did not listen: it was suspended, or its disk or the reader of
 * its output held it up. That is no node's fault, so no wait for a node counts it.
 */
#pragma once

#include <event2/event.h>
#include <stdint.h>

/* Has the loop look at the clock often enough for a gap to mean a stall. Free the event. */
struct event *stall_watch(struct event_base *base);
/* For a wait that began then, has just ended, and is known to be the tool's own, however short. */
void stall_note_since(int64_t began_at_ms);
int64_t stall_total_ms(void);
