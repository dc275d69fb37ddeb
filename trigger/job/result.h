/* What became of one host. Its texts come from the node, and are escaped only when shown. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/base/alloc.h"
#include "common/protocol/outcome.h"
#include "trigger/console.h"
#include "trigger/job/tape.h"

#define RESULT_MESSAGE_MAX 2048

/* Start from {0}, which is `unknown`. */
struct result {
    enum outcome outcome;
    bool about_job;   /* it says what became of the job, and not only of one request */
    bool provisional; /* the node may know better later */
    bool truncated;
    bool is_volatile;
    bool has_exit_code;
    int64_t exit_code;
    int64_t duration_ms;
    int64_t passes;
    char *message; /* may be NULL, like the three below */
    json_t *resources;
    json_t *info;
    json_t *hold;
    struct tape output[CHANNEL_COUNT];
};

/* The arguments may point into the old message. */
void result_set(struct result *result, enum outcome outcome, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Takes over the members of a `result` line that make sense, and leaves the output as it is. */
void result_from_json(struct result *result, const json_t *line);
/* Adds all but the output. */
void result_to_json(const struct result *result, json_t *line);
void result_free(struct result *result);
