/* The directory of job records, and what their writer and their reader share. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/strlist.h"
#include "trigger/history/header.h"

/* The ids of the newest records, `most` at most, the oldest of them first. */
void history_list(const char *state_dir, size_t most, struct strlist *ids);
/* All zero if it cannot be read. The caller frees it. */
struct header history_header(const char *state_dir, const char *id);
/* Whether the job's own process is still at work. */
bool history_alive(const char *state_dir, const char *id);
void history_remove(const char *state_dir, const char *id);
/* Removes old records. It looks at most once an hour. */
void history_prune(const char *state_dir, int64_t keep_for_ms);

/* The caller frees it. */
char *history_path(const char *state_dir, const char *name);

int history_open(const char *state_dir, const char *id, int flags);
bool history_is_locked(int fd);
/* A new reference to the line at `*at`, or NULL if it is broken. Advances either way. */
json_t *history_next_line(const char **at, const char *end);
