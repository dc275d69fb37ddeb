/* Finds what is legal in a configuration, but probably not what its author meant. */
#pragma once

#include "listener/root/config/config.h"

/* Actions that cannot run are faults; what is merely suspect is a warning. */
void advice_on_actions(const struct config *config, struct strlist *faults,
                       struct strlist *warnings);
/* For a file that may be meant for another machine, where its users exist. */
void advice_on_actions_alone(const struct config *config, struct strlist *warnings);
/*
 * `policy` gives the node's groups and actions, or is NULL. `node` is the node's own certificate as
 * a caller, with an empty name when that is not known.
 */
void advice_on_acl(const struct acl *acl, const struct policy *policy, const struct caller *node,
                   struct strlist *warnings);
