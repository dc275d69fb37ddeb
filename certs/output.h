/* The files that rouse-ca hands out. None replaces another unless it is told to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/tls/mbed.h"

struct output {
    char *path;
    struct buffer bytes;
    bool secret;
};

/* Files that are written together. Start from {0}. */
struct outputs {
    struct output *items;
    size_t count;
    bool replace;
};

/* Returns the buffer to fill, good until the next call, or NULL if that path is taken. */
struct buffer *outputs_add(struct outputs *outputs, const char *directory, const char *stem,
                           const char *ending, struct error *error);
/* Makes a key in `key`, which the caller has initialised, and adds it as STEM.key. */
bool outputs_add_key(struct outputs *outputs, const char *directory, const char *stem,
                     int64_t rsa_bits, mbedtls_pk_context *key, struct error *error);
/* After a failure, none of the new files is left. */
bool outputs_write(const struct outputs *outputs, struct error *error);
void outputs_free(struct outputs *outputs);
