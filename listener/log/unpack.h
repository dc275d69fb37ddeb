/* The bytes of a plain or gzipped file. zlib's own gzread() needs calls that the sandbox lacks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"

/* Returns whether it wants more. */
typedef bool unpack_sink(void *context, const char *bytes, size_t length);

/* An error reads on from the file's name. */
bool unpack_file(int fd, unpack_sink *sink, void *context, struct error *error);
