/*
 * What one host printed on one stream. All tapes share a budget of memory, and past it they move to
 * one unlinked file, so a fleet's output costs disk and not memory.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"

#define TAPE_PIECE_SIZE ((size_t)32 << 10)

/* Start from {0}. It may be moved by assignment. */
struct tape {
    size_t length;
    uint64_t hash;
    struct tape_extent *extents; /* the start, on disk */
    size_t extent_count;
    struct buffer tail; /* the rest */
};

/* Start from {.tape = tape}, and set `offset` to skip the start. */
struct tape_reader {
    const struct tape *tape;
    size_t offset;
    size_t length;
    char piece[TAPE_PIECE_SIZE];
};

/* The first place to try for the file. `directory` is borrowed, and may be NULL. */
void tape_spool_in(const char *directory);
/* False, with nothing added, when there is no room on disk. */
bool tape_add(struct tape *tape, const char *bytes, size_t length);
/* For a tape that is complete and will be kept. */
void tape_park(struct tape *tape);
/* Fills `piece` and `length`, never cutting a UTF-8 character. False at the end. */
bool tape_read(struct tape_reader *reader);
/* An order with no meaning, in which only tapes of the same bytes are equal. */
int tape_compare(const struct tape *a, const struct tape *b);
void tape_free(struct tape *tape);
