/* Reads an inventory source, whatever its kind: a file, a directory or an executable. */
#pragma once

#include "trigger/targets/inventory.h"

/* How executable sources are run. */
struct source_settings {
    int64_t timeout_ms;
    int64_t patience_ms;   /* replaces the timeout where a saved answer can stand in */
    int64_t cache_ms;      /* an answer younger than this spares the run */
    const char *state_dir; /* for their last good answers; may be NULL */
};

/*
 * `source` is a path, perhaps after a prefix such as "csv:". An executable that fails and has no
 * saved answer is no error here: it is noted in the inventory's `missing`.
 */
bool source_load(struct inventory *inventory, const char *source,
                 const struct source_settings *settings, struct error *error);
/* The same for contents that are at hand. It touches no file. */
bool source_parse(struct inventory *inventory, const char *source, const char *bytes, size_t length,
                  struct error *error);
/* Call once, after the last source. */
bool source_finish(struct inventory *inventory, struct error *error);
