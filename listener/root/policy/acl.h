/* Who may trigger what on which groups (docs/acl.md). Judging does no I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"
#include "common/base/strlist.h"
#include "common/base/textfile.h"
#include "listener/ipc/caller.h"

#define ACL_ROLE_PREFIX "pp_auth_role="
/* Whoever picks the branch picks the code, so this parameter must always be granted by name. */
#define ACL_ENVIRONMENT "environment"

struct acl_narrowing {
    char *param;
    struct strlist values;
    int line;
};

struct acl_rule {
    bool allows;
    char *name;
    int line;
    /* Teams are expanded. An empty list, which only a deny can have, means any. */
    struct strlist who;
    struct strlist groups;
    struct strlist actions;
    struct acl_narrowing *narrowings;
    size_t narrowing_count;
};

/* One name or network from the [puppetrunner] section of a namespaceauth.conf. */
struct acl_classic_entry {
    bool allows;
    int line;
    char *pattern; /* as written, in lower case */
    bool is_network;
    struct network network;
};

struct acl {
    char *file;
    struct acl_rule *rules;
    size_t rule_count;
    struct acl_classic_entry *classic;
    size_t classic_count;
};

enum value_kind {
    VALUE_TEXT,
    VALUE_SWITCH, /* "true" or "false" */
    VALUE_LIST,   /* a comma list */
    VALUE_TAGS,   /* a comma list, in any letter case */
};

/* One parameter that the action has. */
struct acl_value {
    const char *name;
    const char *text; /* NULL when absent */
    enum value_kind kind;
};

struct acl_request {
    const struct caller *caller;
    const struct strlist *groups; /* the node's */
    const char *action;
    bool explicit;
    bool any_values; /* asks whether some values could be allowed, and ignores their texts */
    bool any_params; /* with any_values: which parameters the action has is not known either */
    const struct acl_value *values;
    size_t value_count;
};

struct verdict {
    bool allowed;
    char rule[400];   /* "acl.conf:12 [allow ops]", or empty when no rule decided */
    struct error why; /* for the caller, when not allowed */
};

/* Reads either format, and returns NULL on any doubt. */
struct acl *acl_read(struct textfile *file, struct error *error);
void acl_free(struct acl *acl);

struct verdict acl_judge(const struct acl *acl, const struct acl_request *request);
/* Whether the caller is allowed anything at all on a node in these groups. */
struct verdict acl_judge_any(const struct acl *acl, const struct caller *caller,
                             const struct strlist *groups);
/* Adds the values of `param` that the allows grant. False if one of them does not narrow it. */
bool acl_granted_values(const struct acl *acl, const struct acl_request *request, const char *param,
                        struct strlist *values);

const struct acl_narrowing *acl_find_narrowing(const struct acl_rule *rule, const char *param);
bool acl_pattern_matches(const char *who, const struct caller *caller);
bool acl_rule_covers_node(const struct acl_rule *rule, const struct strlist *groups);
