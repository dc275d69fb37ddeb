/* Lets a process shrink again after a crowd has left. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

/* Makes the process's event loop. Call it before anything else of libevent's. */
struct event_base *memory_new_loop(void);
/* Returns free pages to the kernel. */
void memory_trim(void);
/* Has that done a moment after the work has ended. */
void memory_note_activity(bool active);
