/*
 * The tool's stdout and stderr. A reader that has gone away costs only the output: the job and its
 * record go on. Only console_note() escapes its text; other callers pass what is safe to print.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/protocol/reply.h"

enum colour {
    COLOUR_NONE,
    COLOUR_GOOD,
    COLOUR_CHANGED,
    COLOUR_BAD,
    COLOUR_DOUBT,
    COLOUR_FAINT,
};

void console_write(enum output_stream stream, const char *bytes, size_t length);
/* Writes the text and frees it. */
void console_flush(enum output_stream stream, struct buffer *text);
/* One line on stderr, after "rouse: ". */
void console_note(const char *format, ...) PRINTF_LIKE(1, 2);
/* Keeps these lines at the foot of the terminal until the next write. "" removes them. */
void console_set_footer(const char *lines);

/* From now on both streams go there. */
void console_redirect(int fd);

/* A terminal that can move its cursor. */
bool console_is_terminal(enum output_stream stream);
/* SIZE_MAX when it is no terminal. */
size_t console_width(enum output_stream stream);
/* Adds `text`, in colour where that is wanted. */
void console_paint(struct buffer *out, enum output_stream stream, enum colour colour,
                   const char *text);

/* Whether there is a person to ask, and their answer. */
bool console_can_ask(void);
bool console_confirm(const char *question);

/* Whether stdout failed for another cause than a closed pipe. */
bool console_lost_output(void);
