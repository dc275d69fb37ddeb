/* What an admin asks about a configuration without serving it. Each returns the exit status. */
#pragma once

#include "listener/root/fronts/fronts.h"
#include "listener/root/policy/policy.h"

#define EXIT_BROKEN 2

int check_config(const char *path);
int check_acl_file(const char *path);
int check_action_file(const char *path);

struct explain_question {
    const char *groups; /* NULL: the node's own */
    const char *role;
    const char *address;
    char **words; /* CALLER ACTION [name=value]... */
    int word_count;
};
int check_explain(const char *path, const struct explain_question *question);

/* Actions that cannot run are faults; what is merely suspect is a warning. */
void check_actions(const struct config *config, struct strlist *faults, struct strlist *warnings);
/* For a file that may be meant for another machine, where its users exist. */
void check_actions_alone(const struct config *config, struct strlist *warnings);
/* `identity` is the node's own certificate, with an empty name when that is not known. */
void check_rules(const struct policy *policy, const struct identity *identity,
                 struct strlist *warnings);
