/* Reads an [action NAME] section. */
#pragma once

#include "common/config/ini.h"
#include "listener/root/policy/action.h"

/* Free the action whether or not this succeeds. */
bool action_read(struct action *action, const struct ini_section *section, struct error *error);
void action_free(struct action *action);
