/* A node's output as lines for a person: prefixed, with control characters shown, not obeyed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/buffer.h"
#include "trigger/process/console.h"
#include "trigger/process/spool.h"

/* Set the first three members, and zero the rest. */
struct lines {
    enum output_stream stream;
    const char *prefix;
    bool whole; /* others write here too, so a line is held back until it ends */
    bool within_line;
    struct buffer held;
};

void lines_add(struct lines *lines, const char *bytes, size_t length);
void lines_add_spool(struct lines *lines, const struct spool *spool);
/* Ends the last line, and frees. */
void lines_end(struct lines *lines);

/* For text that is safe to print and has no colour. A character counts as one column. */
size_t lines_width(const char *text);
/* Adds the text, ending it with "..." if it is wider than `width`. */
void lines_clip(struct buffer *out, const char *text, size_t width);
/* A heap copy of a node's text, on one line and safe to print. NULL gives "". */
char *lines_escaped(const char *text);
