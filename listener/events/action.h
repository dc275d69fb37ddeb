/*
 * Reads the file $ROUSE_EVENTS: a JSON object on each line. The CFEngine engine writes cf-agent's
 * own lines instead, after a first line that says so. The file is distrusted.
 */
#pragma once

#include "listener/events/list.h"

/* A line that cannot be understood marks the list as cut, and the others still count. */
void action_read_events(struct event_list *list, struct source source);
