/*
 * Patterns of host names: pdsh's and ClusterShell's "web[01-40/2,50]" and Ansible's "web[01:40:2]"
 * and "db-[a:f]". The text is untrusted: a pattern is counted before any name is made of it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"

/* So that any two bounds and a step can be added without overflow. */
#define RANGE_DIGITS_MAX 18

/* `name` is not yet checked, and lasts only for the call. False stops the expansion. */
typedef bool range_visitor(const char *name, void *context, struct error *error);

/* Visits the names, the last bracket turning fastest. More than `limit` is an error. */
bool range_expand(const char *pattern, size_t limit, range_visitor *visit, void *context,
                  struct error *error);
/* The length of a leading "[::1]" or "[192.0.2.1]", which is an address and no range; else 0. */
size_t range_address_length(const char *pattern);
/* Like strcspn(), but it does not look inside brackets. */
size_t range_span(const char *text, const char *separators);
