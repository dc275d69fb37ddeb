/* Every flag of every command. Parsing, help, completion, the manual and rouse.conf read this. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"

/* In the order of the help. */
enum flag {
    FLAG_NOOP,
    FLAG_NO_NOOP,
    FLAG_DIFF,
    FLAG_TAG,
    FLAG_SKIP_TAG,
    FLAG_ENVIRONMENT,
    FLAG_IGNORESCHEDULES,
    FLAG_UNTIL_STABLE,
    FLAG_WAIT_BACK,
    FLAG_FACT,
    FLAG_GROUPS,
    FLAG_FOLLOW,
    FLAG_FOR,
    FLAG_EXTEND,
    FLAG_KEEP_ON_FAILURE,
    FLAG_FORCE,
    FLAG_SINCE,
    FLAG_BY,
    FLAG_ACTION,
    FLAG_SERVER,
    FLAG_FINGERPRINT,
    FLAG_FOREGROUND,
    FLAG_TEST,
    FLAG_PING,
    FLAG_DEBUG,
    FLAG_REASON,
    FLAG_DRY_RUN,
    FLAG_YES,

    FLAG_HOST,
    FLAG_CLASS,
    FLAG_ALL,
    FLAG_NO_FQDN,
    FLAG_PUPPETPORT,
    FLAG_QUERY,
    FLAG_INVENTORY,
    FLAG_EXCLUDE,
    FLAG_WHERE,

    FLAG_PARALLEL,
    FLAG_BATCH,
    FLAG_BATCH_WAIT,
    FLAG_CANARY,
    FLAG_MAX_FAIL,
    FLAG_QUORUM,
    FLAG_ALLOW_DOWN,
    FLAG_KEEP_TRYING,

    FLAG_BEFORE,
    FLAG_AFTER,
    FLAG_HOOK_TIMEOUT,
    FLAG_CHECK,
    FLAG_CHECK_FOR,
    FLAG_CONFIRM,
    FLAG_NO_GATES,

    FLAG_NO_WAIT,
    FLAG_IN,
    FLAG_SPLAY,
    FLAG_DETACH,
    FLAG_TIMEOUT,
    FLAG_CONNECT_TIMEOUT,

    FLAG_JSON,
    FLAG_STREAM,
    FLAG_OUTDIR,
    FLAG_BY_HOST,
    FLAG_REPORT,
    FLAG_DETAILED_EXIT,

    FLAG_ADMIN,
    FLAG_LISTEN,
    FLAG_ROUTE,
    FLAG_CLUSTER_LISTEN,
    FLAG_TLS_DIR,

    FLAG_PROXY,
    FLAG_VIA,
    FLAG_CONFIG,
    FLAG_HELP,
    FLAG_VERSION,
};
#define FLAG_COUNT (FLAG_VERSION + 1)

/* A set of flags is a bool[FLAG_COUNT], written as {FLAG(JSON), FLAG(YES)}. */
#define FLAG(name) [FLAG_##name] = true

struct flag_row {
    const char *name;
    const char *letter; /* its short form, or NULL */
    const char *value;  /* what the help calls its value; NULL for a switch */
    const char *help;
    bool (*check)(const char *value, struct error *error);
    bool repeats;        /* otherwise the last one given counts */
    const char *key;     /* its default in the [trigger] section */
    const char *heading; /* opens a part of the help */
};

extern const struct flag_row flag_table[FLAG_COUNT];
