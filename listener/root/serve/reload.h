/*
 * Keeps the configuration and the ACL in step with their files, which a worker reads. While one is
 * broken it is read again every few seconds, since a failure may pass with no change to the file.
 */
#pragma once

#include <event2/event.h>

#include "listener/root/config/config.h"
#include "listener/root/fronts/fronts.h"

/*
 * Blocks to load the ACL. It takes over `sources`, which config_salvage() gave. After each reload
 * `*config` may be another, and `on_reload` is called.
 */
struct reloader *reloader_new(struct event_base *loop, struct config **config,
                              struct strlist *sources, struct fronts *fronts,
                              void (*on_reload)(void *context), void *context);
/* Blocks until a reload that is under way has ended, or stalled. */
void reloader_finish(struct reloader *reloader);
void reloader_free(struct reloader *reloader);

/* Blocks to log what --check would say. For when the fronts have started. */
void reloader_log_advice(const struct reloader *reloader);
void reloader_reload(struct reloader *reloader);
/* Adds a sentence for each way in which the files are not in force. They quote none of them. */
void reloader_list_troubles(const struct reloader *reloader, struct strlist *troubles);
/* Whether the last good files are only in memory, so that the next start would fail. */
bool reloader_keeps_last_good(const struct reloader *reloader);
