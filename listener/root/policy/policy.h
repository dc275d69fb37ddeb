/* What this node can do, and who may ask for it: for requests, waiting jobs and --explain alike. */
#pragma once

#include "common/base/strmap.h"
#include "common/protocol/outcome.h"
#include "listener/root/policy/acl.h"
#include "listener/root/policy/action.h"

struct policy {
    struct strlist groups;
    struct action *actions;
    size_t action_count;
    bool incomplete; /* a broken file in actions.d is left out, and may be the engine's */
    struct acl *acl; /* NULL while it is missing or broken, which refuses everyone */
};

const struct action *policy_action(const struct policy *policy, const char *name);

/* Whether the caller may do anything here, and so look at the node. */
struct verdict policy_may_look(const struct policy *policy, const struct caller *caller);
/* For a permission that is built in. */
struct verdict policy_has(const struct policy *policy, const struct caller *caller,
                          const char *permission);
/* Whether the caller may use the action with at least some parameters. */
struct verdict policy_may_try(const struct policy *policy, const struct caller *caller,
                              const char *action);
/* `given` is what the caller sent and `values` what params_resolve() made of it. */
struct verdict policy_may(const struct policy *policy, const struct caller *caller,
                          const char *action, bool explicit, const struct strmap *given,
                          const struct strmap *values);
/* Whether there is any job or hold that the caller could start or end. */
bool policy_may_make_jobs(const struct policy *policy, const struct caller *caller);

struct ruling {
    enum outcome outcome; /* OUTCOME_OK, or the refusal's */
    struct verdict verdict;
    const struct action *action;
    struct strmap values; /* the caller's to free; empty unless OUTCOME_OK */
};
/* All that decides whether an action may start. The refused learn nothing about the action. */
struct ruling policy_judge(const struct policy *policy, const struct caller *caller,
                           const char *action, const struct strmap *given);
/* Turns a ruling that allows into a denial, unless the caller has each permission that is set. */
void policy_judge_extras(const struct policy *policy, const struct caller *caller, bool diff,
                         bool enforce, struct ruling *ruling);
