/* Puts a question to the ACL in this node's terms, for requests, waiting jobs and --explain alike.
 */
#pragma once

#include <jansson.h>

#include "common/protocol/outcome.h"
#include "listener/root/config/config.h"
#include "listener/root/policy/acl.h"

struct policy {
    struct config *config;
    struct acl *acl; /* NULL while it is missing or broken, which refuses everyone */
};

struct acl *policy_load_acl(const struct config *config, struct error *error);

/* Whether the caller may do anything here, and so look at the node. */
struct verdict policy_may_look(const struct policy *policy, const struct caller *caller);
/* Whether the caller may use the action with at least some parameters. */
struct verdict policy_may_try(const struct policy *policy, const struct caller *caller,
                              const char *action);
/* `given` is what the caller sent and `values` what params_resolve() made of it; or both NULL. */
struct verdict policy_may(const struct policy *policy, const struct caller *caller,
                          const char *action, bool explicit, const json_t *given,
                          const json_t *values);

struct admission {
    enum outcome outcome; /* OUTCOME_OK, OUTCOME_DENIED or OUTCOME_INVALID */
    struct verdict verdict;
    const struct action *action;
    json_t *values; /* the caller's to release; NULL unless OUTCOME_OK */
};
/* All that decides whether an action may start. The refused learn nothing about the action. */
struct admission policy_admit(const struct policy *policy, const struct caller *caller,
                              const char *action, const json_t *given);
