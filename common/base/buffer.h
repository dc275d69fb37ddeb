/* Growing bytes. Start from {0}. Once anything was added, `data` ends in an uncounted NUL. */
#pragma once

#include <stddef.h>

#include "common/base/alloc.h"

struct buffer {
    char *data;
    size_t length;
    size_t capacity;
};

void buffer_add(struct buffer *buffer, const void *bytes, size_t length);
void buffer_add_char(struct buffer *buffer, char byte);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
/* Where up to `size` bytes may be put. buffer_extend() must follow, with how many that were. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_extend(struct buffer *buffer, size_t length);
/* Removes the first `length` bytes. */
void buffer_drop(struct buffer *buffer, size_t length);
/* The contents as a string, "" when empty. */
NEVER_NULL const char *buffer_text(const struct buffer *buffer);
/* Hands the contents to the caller to free, and leaves the buffer empty. */
NEVER_NULL char *buffer_take(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
