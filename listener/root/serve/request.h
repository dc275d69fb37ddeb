/* Checks the form of a request (docs/protocol.md). It comes from a caller, who is distrusted. */
#pragma once

#include <jansson.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/protocol/request.h"

/* Makes "params" from name=value words. */
json_t *request_params_from(char **words, int count, struct error *error);
bool call_waits(const json_t *request, bool otherwise);
