/* The directory of job records, and what their writer and their reader share. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/strlist.h"
#include "trigger/history/header.h"

/* Files beside a job's record, which are pruned as it is. */
#define HISTORY_PAUSE_SUFFIX ".pause"
#define HISTORY_LOG_SUFFIX ".log"

/* Notes that this job, whose record was just made, comes after all others. */
void history_add(const char *state_dir, const struct jobid *job, int64_t created_at);
/* The ids of the jobs that were started last, `most` at most, in the order of their start. */
void history_list(const char *state_dir, size_t most, struct strlist *ids);
/* All zero if it cannot be read. The caller frees it. */
struct header history_header(const char *state_dir, const char *id);
/* Whether the job's own process is still at work. */
bool history_alive(const char *state_dir, const char *id);
/* Asks that process to start no more hosts. */
bool history_ask_to_pause(const char *state_dir, const char *id, struct error *error);
bool history_is_pausing(const char *state_dir, const char *id);
void history_remove(const char *state_dir, const char *id);
/* Makes the record count as new, so that it is kept for longer. */
void history_touch(const char *state_dir, const char *id);
/* Removes old records, but none of a hold that may still stand. It looks at most once an hour. */
void history_prune(const char *state_dir, int64_t keep_for_ms);

/* The caller frees it. */
char *history_path(const char *state_dir, const char *name);

int history_open(const char *state_dir, const char *id, int flags);
bool history_is_locked(int fd);
/* A new reference to the line at `*at`, or NULL if it is broken. Advances either way. */
json_t *history_next_line(const char **at, const char *end);
