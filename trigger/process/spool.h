/*
 * What one host printed on one stream. All spools share a budget of memory, and past it they move
 * to one unlinked file, so a fleet's output costs disk and not memory.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/buffer.h"

#define SPOOL_PIECE_SIZE ((size_t)32 << 10)

/* Start from {0}. It may be moved by assignment. */
struct spool {
    size_t length;
    unsigned long checksum;
    struct spool_extent *extents; /* the start, on disk */
    size_t extent_count;
    struct buffer tail; /* the rest */
};

/* Start from {.spool = spool}, and set `offset` to skip the start. */
struct spool_reader {
    const struct spool *spool;
    size_t offset;
    size_t length;
    char piece[SPOOL_PIECE_SIZE];
};

/* The first place to try for the file. `directory` is borrowed, and may be NULL. */
void spool_set_directory(const char *directory);
/* False, with nothing added, when there is no room on disk. */
bool spool_add(struct spool *spool, const char *bytes, size_t length);
/* For a spool that is complete and will be kept: moves it to disk if memory is getting short. */
void spool_park(struct spool *spool);
/* Fills `piece` and `length`, never cutting a UTF-8 character. False at the end. */
bool spool_read(struct spool_reader *reader);
/* All of it in memory, for a spool that is known to be small enough. The caller frees it. */
struct buffer spool_contents(const struct spool *spool);
/* An order with no meaning, in which only spools of the same bytes are equal. */
int spool_compare(const struct spool *a, const struct spool *b);
void spool_free(struct spool *spool);
