/*
 * Where records live: in state_dir, or in runtime_dir when the disk is full or read-only.
 * docs/architecture.md describes the files.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/strlist.h"

#define STORE_FORMAT 1
/* A job id is remembered at least this long, and an older one never starts. */
#define STORE_MEMORY_MS (7 * DAY_MS)

enum place {
    PLACE_DURABLE,
    PLACE_VOLATILE,
};
#define PLACE_COUNT 2

enum shelf {
    SHELF_TOP,
    SHELF_OPEN, /* jobs and the hold, until they end */
    SHELF_DONE,
    SHELF_RUNS,
};

void store_locate(const char *state_dir, const char *runtime_dir);
/* Makes the directories, and keeps a second listener out of them. */
bool store_claim(struct error *error);
void store_close(void);
const char *store_directory(enum place place);

/* The caller frees it. */
char *store_path(enum place place, enum shelf shelf, const char *name);
/* open(), making the directories if `flags` has O_CREAT. */
int store_open(enum place place, enum shelf shelf, const char *name, int flags);
void store_remove(enum place place, enum shelf shelf, const char *name);
bool store_sync_shelf(enum place place, enum shelf shelf);
/* Adds the names on a shelf, from both places, sorted and once each. */
void store_list(enum shelf shelf, struct strlist *names);
/* The first line of a file at the top, as a new object; or NULL. */
json_t *store_read_note(enum place place, const char *name);

/* Ids created at or before this time may have been forgotten, whatever the clock says now. */
int64_t store_horizon(enum place place);
bool store_raise_horizon(enum place place, int64_t created_at);

/* This boot's id; empty if the kernel does not tell. */
const char *store_boot_id(void);
/* Whether a recorded id, which may be NULL or empty, proves that there has been no reboot since. */
bool store_is_this_boot(const char *boot_id);
