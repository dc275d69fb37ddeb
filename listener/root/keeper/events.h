/*
 * A run's events. The keeper parses neither Puppet's report nor $ROUSE_EVENTS: it has the confined
 * reader do that, distrusts the answer, and records it beside the output.
 */
#pragma once

#include "listener/ipc/reading.h"
#include "listener/root/keeper/keeper.h"

/* Set the first two members, and zero the rest. */
struct run_events {
    struct keeper_setup *setup;
    struct capture *capture;
    char *path; /* of $ROUSE_EVENTS, once it is made */
    int fd;
    struct event_counts *counts; /* once there is a list */
    size_t count;
    size_t size;
    bool cut;
    struct error problem;
};

/* Makes the file for $ROUSE_EVENTS, which `user` may write, and returns its path. */
const char *events_make_file(struct run_events *events, const char *user);
/* For a run that ends without events_finish(). */
void events_remove_file(const struct runid *run);
/*
 * Records the events of the report that is open as `fd`. Sets `first_failure` to the first resource
 * that failed, if one did, for the caller to free.
 */
struct events_reading events_take_report(struct run_events *events, int fd, char **first_failure);
/* Records those in $ROUSE_EVENTS, removes that, and completes the result. */
void events_finish(struct run_events *events, struct result *result);
