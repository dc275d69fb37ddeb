/* One line from a node (docs/protocol.md), which may be hostile. It does no I/O. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "common/protocol/jobid.h"
#include "trigger/console.h"

enum reply_type {
    REPLY_OTHER, /* from a newer node, and to be ignored */
    REPLY_ACCEPTED,
    REPLY_STATE,
    REPLY_OUTPUT,
    REPLY_PACE,
    REPLY_CONTINUE,
    REPLY_RESULT,
};

struct reply {
    enum reply_type type;
    json_t *line;
    bool about_job;
    bool waiting; /* accepted, state */
    struct {
        enum channel stream;
        struct buffer bytes;
        int64_t next;
    } output;
    struct {
        bool has_parallel;
        bool has_max_fail;
        bool reboots; /* so it answers `started` even to a caller that waits */
        struct share parallel;
        struct share max_fail;
    } pace;
};

/*
 * `job` is the one that was asked about, or NULL. A line about another is an error, which reads on
 * from "the node sent". Free the result either way.
 */
bool reply_parse(struct reply *reply, const char *line, size_t length, const struct jobid *job,
                 struct error *error);
void reply_free(struct reply *reply);
