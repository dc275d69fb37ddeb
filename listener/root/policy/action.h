/* An action: one thing that this node can be asked to run. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/strlist.h"
#include "listener/root/policy/acl.h"

#define ACTION_RUN "run"
#define ACTION_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
/* In a command, the one placeholder that is not a parameter. */
#define ACTION_LOCK_PLACEHOLDER "lock_file"

struct param {
    char *name;
    char *pattern;
    char *fallback; /* the default, or NULL */
    bool optional;
    enum value_kind kind;
};

/* The keys are described in docs/configuration.md. */
struct action {
    char *name;
    char *origin;     /* "file:line" */
    char *misreading; /* a warning, if the command seems meant for a shell */
    char *description;
    char *engine; /* "puppet", or NULL for a command */
    struct strlist command;
    struct param *params;
    size_t param_count;
    struct strlist optional;
    struct strlist environment; /* "NAME=value" */
    struct strlist success_exit;
    struct strlist changed_exit;
    char *user;
    char *directory;
    char *lock_file;
    char *parallel;
    char *max_fail;
    int64_t timeout_ms;
    int64_t kill_after_ms;
    int64_t min_interval_ms;
    int64_t max_wait_ms;
    int64_t max_output;
    int64_t concurrency;
    int64_t queue;
    bool share;
    bool exclusive;
    bool explicit;
    bool needs_reason;
    bool reboots;
    bool locks_itself; /* the command names {lock_file} */
};

const struct param *action_param(const struct action *action, const char *name);
bool action_lists_exit(const struct strlist *codes, int code);

/* The parameters of a Puppet run, as {name, pattern, default}. The list ends in {0}. */
struct puppet_param {
    const char *name;
    const char *pattern;
    const char *fallback;
    enum value_kind kind;
};
extern const struct puppet_param puppet_params[];
