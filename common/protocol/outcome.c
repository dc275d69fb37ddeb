#include "common/protocol/outcome.h"

#include <string.h>

const char *const outcome_names[OUTCOME_COUNT + 1] = {
    [OUTCOME_UNKNOWN] = "unknown",
    [OUTCOME_OK] = "ok",
    [OUTCOME_CHANGED] = "changed",
    [OUTCOME_STARTED] = "started",
    [OUTCOME_UNMATCHED] = "unmatched",
    [OUTCOME_FAILED] = "failed",
    [OUTCOME_TIMEOUT] = "timeout",
    [OUTCOME_CANCELLED] = "cancelled",
    [OUTCOME_INTERRUPTED] = "interrupted",
    [OUTCOME_RUNNING] = "running",
    [OUTCOME_HELD] = "held",
    [OUTCOME_BUSY] = "busy",
    [OUTCOME_DENIED] = "denied",
    [OUTCOME_INVALID] = "invalid",
    [OUTCOME_UNREACHABLE] = "unreachable",
    [OUTCOME_UNTRUSTED] = "untrusted",
    [OUTCOME_SKIPPED] = "skipped",
};

static const enum outcome_kind kinds[OUTCOME_COUNT] = {
    [OUTCOME_UNKNOWN] = OUTCOME_KIND_OPEN,        [OUTCOME_OK] = OUTCOME_KIND_GOOD,
    [OUTCOME_CHANGED] = OUTCOME_KIND_GOOD,        [OUTCOME_STARTED] = OUTCOME_KIND_GOOD,
    [OUTCOME_UNMATCHED] = OUTCOME_KIND_GOOD,      [OUTCOME_FAILED] = OUTCOME_KIND_FAILED,
    [OUTCOME_TIMEOUT] = OUTCOME_KIND_FAILED,      [OUTCOME_CANCELLED] = OUTCOME_KIND_FAILED,
    [OUTCOME_INTERRUPTED] = OUTCOME_KIND_FAILED,  [OUTCOME_RUNNING] = OUTCOME_KIND_OPEN,
    [OUTCOME_HELD] = OUTCOME_KIND_NOT_RUN,        [OUTCOME_BUSY] = OUTCOME_KIND_NOT_RUN,
    [OUTCOME_DENIED] = OUTCOME_KIND_NOT_RUN,      [OUTCOME_INVALID] = OUTCOME_KIND_NOT_RUN,
    [OUTCOME_UNREACHABLE] = OUTCOME_KIND_NOT_RUN, [OUTCOME_UNTRUSTED] = OUTCOME_KIND_NOT_RUN,
    [OUTCOME_SKIPPED] = OUTCOME_KIND_NOT_RUN,
};

const char *outcome_name(enum outcome outcome)
{
    return outcome_names[outcome];
}

enum outcome_kind outcome_kind(enum outcome outcome)
{
    return kinds[outcome];
}

bool outcome_parse(const char *name, enum outcome *outcome)
{
    for (int i = 0; name && i < OUTCOME_COUNT; i++) {
        if (strcmp(name, outcome_names[i]) == 0) {
            *outcome = (enum outcome)i;
            return true;
        }
    }
    return false;
}
