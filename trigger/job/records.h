/* The directory of job records, and what their writer and their reader share. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/strlist.h"

#define RECORD_VERSION 1

/* The ids of the newest records, `most` at most, the oldest of them first. */
void records_list(const char *state_dir, size_t most, struct strlist *ids);
/* A new reference, or NULL. */
json_t *records_header(const char *state_dir, const char *id);
bool records_alive(const char *state_dir, const char *id);
void records_remove(const char *state_dir, const char *id);
/* Removes old records. It looks at most once an hour. */
void records_prune(const char *state_dir, int64_t keep_for_ms);

/* The caller frees these two. The boot id is empty where the kernel gives none. */
char *records_path(const char *state_dir, const char *name);
char *records_boot_id(void);
int records_open(const char *state_dir, const char *id, int flags);
bool records_is_locked(int fd);
/* A new reference to the line at `*at`, or NULL if it is broken. Advances either way. */
json_t *records_next_line(const char **at, const char *end);
