/*
 * The two places for records: state_dir, and runtime_dir for when the disk is full, read-only or
 * stalled. docs/architecture.md describes the files. Whatever touches PLACE_DURABLE may block, and
 * so is for a worker or a child.
 */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/strlist.h"

enum place {
    PLACE_DURABLE,
    PLACE_VOLATILE,
};
#define PLACE_COUNT 2

enum folder {
    FOLDER_TOP,
    FOLDER_OPEN, /* jobs and the hold, until they end */
    FOLDER_ENDED,
    FOLDER_RUNS,
};

/* It never changes, so threads may share it. */
struct places {
    char *directories[PLACE_COUNT];
    bool has_memory; /* runtime_dir is on no disk, and so is safe to use when a disk has stalled */
};

/* Copies the names, for good: a stalled worker may wake as the process exits. */
struct places places_at(const char *state_dir, const char *runtime_dir);

/* Makes state_dir if it can. Returns a descriptor that keeps other listeners out, or -1. */
int places_claim(const struct places *places, struct error *error);
bool places_make(const struct places *places, enum place place, struct error *error);

/* The caller frees it. */
char *place_path(const struct places *places, enum place place, enum folder folder,
                 const char *name);
/* open(), making the directories if `flags` has O_CREAT. */
int place_open(const struct places *places, enum place place, enum folder folder, const char *name,
               int flags);
/* Readers see the old contents or the new. After a failure errno holds the cause. */
bool place_replace(const struct places *places, enum place place, enum folder folder,
                   const char *name, const struct buffer *contents);
void place_remove(const struct places *places, enum place place, enum folder folder,
                  const char *name);
/* Adds the names in a folder of both places, sorted and once each. */
bool places_list(const struct places *places, enum folder folder, struct strlist *names,
                 struct error *error);
/* The first line of a file at the top, as a new object; or NULL, with errno 0 if it is damaged. */
json_t *place_read_line(const struct places *places, enum place place, const char *name);

/* Whether an errno from place_open() means that there is no such file. */
bool place_lacks(int number);
