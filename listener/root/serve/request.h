/* Checks the form of a request (docs/protocol.md). It comes from a caller, who is distrusted. */
#pragma once

#include <jansson.h>

#include "common/base/clock.h"
#include "common/base/error.h"

#define REQUEST_SPAN_MAX_MS (7 * DAY_MS)

enum op {
    OP_PING,
    OP_STATUS,
    OP_ACTIONS,
    OP_FACTS,
    OP_START,
    OP_SHOW,
    OP_CANCEL,
    OP_HOLD,
    OP_RELEASE,
    OP_CRL,
    OP_COUNT,
};

/* A new object in which every member is known, of its type and within its limits; or NULL. */
json_t *request_parse(const char *line, size_t length, enum op *op, struct error *error);
/* Makes "params" from name=value words. */
json_t *request_params_from(char **words, int count, struct error *error);
bool request_waits(const json_t *request, bool otherwise);
