/*
 * The pace and the gates that were asked of a roll-out, before they are applied to its hosts. Each
 * setting remembers who chose it: an action's own pace overrides a default, and not a flag.
 */
#pragma once

#include "common/base/buffer.h"
#include "common/base/strmap.h"
#include "common/base/units.h"

enum pacing_key {
    PACING_CANARY,
    PACING_MAX_FAIL,
    PACING_WAIT_BACK,
    PACING_PARALLEL,
    PACING_BATCH,
    PACING_BATCH_WAIT,
    PACING_QUORUM,
    PACING_ALLOW_DOWN,
    PACING_KEEP_TRYING,
    PACING_BEFORE,
    PACING_AFTER,
    PACING_HOOK_TIMEOUT,
    PACING_CHECK,
    PACING_CHECK_FOR,
    PACING_CONFIRM,
    PACING_COUNT,
};

enum origin {
    ORIGIN_NONE, /* it is not set */
    ORIGIN_DEFAULT,
    ORIGIN_TERMS,       /* of the job that this one continues; an action's pace still tightens it */
    ORIGIN_EARLIER_JOB, /* a flag of the job that this one continues */
    ORIGIN_COMMAND_LINE,
};

struct pacing_setting {
    enum origin origin;
    char *text;         /* as it was written; "" for a switch */
    struct share share; /* for a number of hosts */
    int64_t span_ms;    /* for a time */
};

/* Start from {0}. */
struct pacing {
    struct pacing_setting settings[PACING_COUNT];
};

/* The flag's name, without its dashes. */
const char *pacing_name(enum pacing_key key);
/* Whether the setting means anything only if the hosts' results are waited for. */
bool pacing_needs_results(enum pacing_key key);
/* Whether it is one of --before, --after, --check and --confirm. */
bool pacing_is_gate(enum pacing_key key);

/* A text that is no value for that key changes nothing. */
void pacing_set(struct pacing *pacing, enum pacing_key key, const char *text, enum origin origin);
void pacing_unset(struct pacing *pacing, enum pacing_key key);
/* Whether a flag set it, now or for the earlier job. */
bool pacing_given(const struct pacing *pacing, enum pacing_key key);
bool pacing_has(const struct pacing *pacing, enum pacing_key key);
/* NULL if it is not set. */
const char *pacing_text(const struct pacing *pacing, enum pacing_key key);
int64_t pacing_span_ms(const struct pacing *pacing, enum pacing_key key, int64_t otherwise);
/* False if it is not set. */
bool pacing_share(const struct pacing *pacing, enum pacing_key key, struct share *share);
/* Those that were given, by name, as a job's record keeps them. The caller frees the map. */
struct strmap pacing_flags(const struct pacing *pacing);
/* Adds all but the defaults as flags, each after a blank. */
void pacing_describe(struct buffer *out, const struct pacing *pacing);
void pacing_free(struct pacing *pacing);
