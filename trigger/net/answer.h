/*
 * What became of one host: a result, which the node sent or the tool concluded, and the output.
 * Its texts come from the node, and are escaped only when shown.
 */
#pragma once

#include "common/protocol/reply.h"
#include "trigger/process/spool.h"

/* Start from {0}, which is `unknown`. */
struct answer {
    struct result result;
    enum op op;       /* of the request */
    int revision;     /* of the protocol, that the node knows (wire.h); 0 if it was not reached */
    bool about_job;   /* it says what became of the job, and not only of one request */
    bool provisional; /* the node may know better later */
    struct spool output[OUTPUT_STREAM_COUNT];
    struct spool events; /* packed */
    int64_t event_count;
};

/* Removes the unknown members that would pass for the tool's own in --json or in a record. */
void answer_drop_reserved(struct result *result);
/* Takes over `result`. The output stays, and so does what is known of it and of the duration. */
void answer_take_result(struct answer *answer, struct result *result);
/* Adds the members that --json and the job's record share: all but `info`, `hold` and spools. */
void answer_to_json(const struct answer *answer, json_t *line);
/* Keeps packed events. If there is no room for them, the list is marked as cut. */
void answer_add_events(struct answer *answer, const struct buffer *packed);
/* The events in their packed form, for the caller to free. */
struct buffer answer_events(const struct answer *answer);
/* Whether the node gave a list of events, even an empty one. */
bool answer_has_events(const struct answer *answer);
/* Whether the events say what became of the run, so that a person can do without its output. */
bool answer_is_told_by_events(const struct answer *answer);
/* Whether the run changed something, or found something to change. */
bool answer_has_drift(const struct answer *answer);
void answer_free(struct answer *answer);
