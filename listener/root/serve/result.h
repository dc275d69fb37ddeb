/* A result line, as keepers record it and callers get it. */
#pragma once

#include <jansson.h>

#include "common/base/alloc.h"
#include "common/protocol/outcome.h"

json_t *result_new(enum outcome outcome);
json_t *result_line(enum outcome outcome, const char *format, ...) PRINTF_LIKE(2, 3);
enum outcome result_outcome(const json_t *result);
