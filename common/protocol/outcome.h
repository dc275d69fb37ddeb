/* What became of a job on one host. The names are part of the protocol and of --json. */
#pragma once

#include <stdbool.h>

enum outcome {
    OUTCOME_UNKNOWN,
    OUTCOME_OK,
    OUTCOME_CHANGED,
    OUTCOME_STARTED,
    OUTCOME_UNMATCHED,
    OUTCOME_FAILED,
    OUTCOME_TIMEOUT,
    OUTCOME_CANCELLED,
    OUTCOME_INTERRUPTED,
    OUTCOME_RUNNING,
    OUTCOME_HELD,
    OUTCOME_BUSY,
    OUTCOME_DENIED,
    OUTCOME_INVALID,
    OUTCOME_UNREACHABLE,
    OUTCOME_UNTRUSTED,
    OUTCOME_SKIPPED,
};
#define OUTCOME_COUNT (OUTCOME_SKIPPED + 1)

enum outcome_kind {
    OUTCOME_KIND_OPEN,    /* running, unknown: the end is not known yet */
    OUTCOME_KIND_GOOD,    /* ok, changed, started, unmatched */
    OUTCOME_KIND_FAILED,  /* it began and did not succeed */
    OUTCOME_KIND_NOT_RUN, /* it never began */
};

/* Ends in NULL. */
extern const char *const outcome_names[OUTCOME_COUNT + 1];
const char *outcome_name(enum outcome outcome);
enum outcome_kind outcome_kind(enum outcome outcome);
/* `name` may be NULL. */
bool outcome_parse(const char *name, enum outcome *outcome);
