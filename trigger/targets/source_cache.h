/*
 * The last good answer of each executable source, kept in state_dir/inventory/. An answer may hold
 * secrets, so only its owner can read it. One that cannot be saved or read is simply not there.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/buffer.h"

struct cached_output {
    struct buffer text;
    int64_t saved_at; /* wall clock */
};

/* `state_dir` may be NULL, and then nothing is kept. Free `text` after success. */
bool source_cache_load(const char *state_dir, const char *program, struct cached_output *output);
void source_cache_save(const char *state_dir, const char *program, const struct buffer *text);
