/* Results in words. All that is returned is safe to print, and for the caller to free. */
#pragma once

#include <stddef.h>

#include "common/base/buffer.h"
#include "trigger/job/result.h"

/* What is known beyond the outcome: "exit 4; 2 resources changed, 1 failed". May be empty. */
char *wording_detail(const struct result *result);
/* The same, with the line of output that most likely says what went wrong. */
char *wording_cause(const struct result *result);
/* Adds "hosts: outcome: detail", the last part cut to keep the line within `width`. */
void wording_add_line(struct buffer *out, enum channel channel, const char *hosts,
                      enum outcome outcome, const char *detail, size_t width);
/* Adds "38 changed, 1 failed". */
void wording_add_counts(struct buffer *out, enum channel channel,
                        const size_t counts[OUTCOME_COUNT]);
/* The outcome in place `place` of any listing: good ones first. */
enum outcome wording_order(size_t place);
const char *wording_plural(size_t count);
