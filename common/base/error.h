/* A function that can fail returns false (or NULL, or -1) and explains itself in a struct error. */
#pragma once

#include <stdbool.h>

#include "common/base/alloc.h"

struct error {
    char text[1024];
};

/* These return false, so that a refusal is one statement. Arguments may point into `error`. */
bool error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Adds ": " and the text of errno, which it preserves. */
bool error_errno(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
/* Whether an errno says only that the machine is out of something for the moment. */
bool error_is_shortage(int number);
/* "file:line: what is wrong" */
bool error_at(struct error *error, const char *file, int line, const char *format, ...)
    PRINTF_LIKE(4, 5);
