/* What every fuzz target includes. A target checks what its parser promises, besides not crashing.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/alloc.h"

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition);                \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* Each target defines this. */
void fuzz(const char *bytes, size_t length);

/* For parsers that take a path: makes `name` hold the bytes, in a directory of this process's. */
const char *fuzz_file(const char *name, const char *bytes, size_t length);
const char *fuzz_directory(void);
