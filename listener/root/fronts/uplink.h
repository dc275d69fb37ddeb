/*
 * Keeps one uplink running: the confined process that holds the connection to the broker. It hands
 * streams straight to the front, so root sees none of their bytes. Root only starts it, has names
 * looked up for it, and keeps a file for it, which it does not read.
 */
#pragma once

#include <event2/event.h>
#include <sys/types.h>

#include "common/protocol/info.h"
#include "listener/root/config/fronts_settings.h"

struct uplink;

/* Starts nothing yet. `change` is borrowed, and made active when uplink_state() changes. */
struct uplink *uplink_new(struct event_base *loop, struct event *change, struct error *error);
/* The front's end of the socket over which streams are handed. It outlasts fronts and uplinks. */
const int *uplink_handover(const struct uplink *uplink);
/*
 * Has the files read again, and replaces the process if they, the settings or the node's name
 * differ. For a new CRL alone it waits until the connection is down anyway.
 */
void uplink_follow(struct uplink *uplink, const struct fronts_settings *settings, const char *name);
void uplink_child_ended(struct uplink *uplink, pid_t pid, int status);
const struct broker_info *uplink_state(const struct uplink *uplink);
/* Ends the process. Accepts NULL. */
void uplink_free(struct uplink *uplink);
