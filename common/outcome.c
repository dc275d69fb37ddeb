#include "common/outcome.h"

#include <string.h>

static const struct {
    const char *name;
    enum outcome_kind kind;
} outcomes[OUTCOME_COUNT] = {
    [OUTCOME_UNKNOWN] = {"unknown", OUTCOME_KIND_OPEN},
    [OUTCOME_OK] = {"ok", OUTCOME_KIND_GOOD},
    [OUTCOME_CHANGED] = {"changed", OUTCOME_KIND_GOOD},
    [OUTCOME_STARTED] = {"started", OUTCOME_KIND_GOOD},
    [OUTCOME_UNMATCHED] = {"unmatched", OUTCOME_KIND_GOOD},
    [OUTCOME_FAILED] = {"failed", OUTCOME_KIND_FAILED},
    [OUTCOME_TIMEOUT] = {"timeout", OUTCOME_KIND_FAILED},
    [OUTCOME_CANCELLED] = {"cancelled", OUTCOME_KIND_FAILED},
    [OUTCOME_INTERRUPTED] = {"interrupted", OUTCOME_KIND_FAILED},
    [OUTCOME_RUNNING] = {"running", OUTCOME_KIND_OPEN},
    [OUTCOME_HELD] = {"held", OUTCOME_KIND_NOT_RUN},
    [OUTCOME_BUSY] = {"busy", OUTCOME_KIND_NOT_RUN},
    [OUTCOME_DENIED] = {"denied", OUTCOME_KIND_NOT_RUN},
    [OUTCOME_INVALID] = {"invalid", OUTCOME_KIND_NOT_RUN},
    [OUTCOME_UNREACHABLE] = {"unreachable", OUTCOME_KIND_NOT_RUN},
    [OUTCOME_UNTRUSTED] = {"untrusted", OUTCOME_KIND_NOT_RUN},
    [OUTCOME_SKIPPED] = {"skipped", OUTCOME_KIND_NOT_RUN},
};

const char *outcome_name(enum outcome outcome)
{
    return outcomes[outcome].name;
}

enum outcome_kind outcome_kind(enum outcome outcome)
{
    return outcomes[outcome].kind;
}

bool outcome_parse(const char *name, enum outcome *outcome)
{
    for (int i = 0; name && i < OUTCOME_COUNT; i++) {
        if (strcmp(name, outcomes[i].name) == 0) {
            *outcome = (enum outcome)i;
            return true;
        }
    }
    return false;
}
