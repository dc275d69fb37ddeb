/* Making the caller's own holds last longer. Both functions take a tool that is connected. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "trigger/tool.h"

/* Whether a node's description of its hold, which may be NULL, names the caller as the holder. */
bool extend_is_own(struct tool *tool, const json_t *hold);
/* Has the hold on each of the tool's hosts last at least `for_ms` more. Returns the status. */
int extend_holds(struct tool *tool, int64_t for_ms);
