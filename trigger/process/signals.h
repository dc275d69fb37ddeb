/*
 * Ctrl-C, TERM and HUP, delivered through the event loop. libevent's own handlers restart system
 * calls, so they could not end a write to a reader that has stopped reading.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

typedef void signals_handler(void *context, int signal_number);

/* From now on these signals no longer end the process. */
void signals_catch(struct event_base *base);
/* Delivers another signal as well, which is no request to stop. */
void signals_catch_also(int signal_number);
/* Forgets the signals that have yet to be delivered. */
void signals_drain(void);
/* Whether it is a request to stop. */
bool signals_is_stop(int signal_number);
/* One listener at a time, or NULL. */
void signals_listen(signals_handler *handler, void *context);
/* The first request to stop, or 0. */
int signals_first(void);
/* After a second Ctrl-C, or TERM or HUP: nothing is to be waited for. */
bool signals_urgent(void);
void signals_free(void);
