/* Notices changes to the configuration without waking up in between. */
#pragma once

#include <event2/event.h>

#include "common/base/strlist.h"

/* It starts paused. */
struct watch *watch_new(struct event_base *loop, void (*on_change)(void *context), void *context);
void watch_free(struct watch *watch);

/* What happens during a pause is noticed after it. */
void watch_pause(struct watch *watch);
void watch_resume(struct watch *watch);

/* The rest may block. During a pause, another thread may call it. */

/*
 * Replaces the set of files and directories, which need not exist, and takes over the list. With a
 * "/" at its end, only the way to a directory is watched, and not what happens in it. False if
 * inotify cannot watch them all.
 */
bool watch_files(struct watch *watch, struct strlist *paths);
/* For when it cannot. */
bool watch_files_differ(const struct watch *watch);
