/* Notices changes to the configuration without waking up in between. */
#pragma once

#include "common/base/strlist.h"

void watch_start(void (*on_change)(void));
/*
 * Replaces the set of files and directories, which need not exist, and takes over the list. With a
 * "/" at its end, only the way to a directory is watched, and not what happens in it.
 */
void watch_files(struct strlist *paths);
void watch_stop(void);
