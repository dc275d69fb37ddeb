/* `rouse doctor HOST`: walks the way to one node, and says which step fails and how to mend it. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"
#include "trigger/net/net.h"

/*
 * Prints a line for each step on stdout, and returns whether all passed. `config_file` is the
 * rouse.conf that was read, or NULL. If the configuration or the target could not be read, pass
 * the error as `broken`, which is otherwise NULL; `settings` and `host` are then not used.
 */
bool doctor_examine(const char *config_file, const struct error *broken,
                    const struct net_settings *settings, const struct host *host);
