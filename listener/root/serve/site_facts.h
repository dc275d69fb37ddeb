/* Facts from the site's own executables, which print name=value lines. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/strmap.h"

#define SITE_FACTS_TIMEOUT_MS 3000

/* Runs them all at once. One that fails gives no facts, and a sentence in `problems`. */
struct strmap site_facts_gather(const char *directory, struct buffer *problems);
