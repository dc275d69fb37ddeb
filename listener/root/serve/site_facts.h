/* Facts from the site's own executables, which print name=value lines. */
#pragma once

#include <jansson.h>

#include "common/base/buffer.h"

#define SITE_FACTS_TIMEOUT_MS 3000

/* Runs them all at once. One that fails gives no facts, and a sentence in `problems`. */
json_t *site_facts_gather(const char *directory, struct buffer *problems);
