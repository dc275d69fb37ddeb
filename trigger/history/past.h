/* A job's record (record.h) as read back. If it is torn or damaged, it errs towards doubt. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"
#include "common/protocol/jobid.h"
#include "trigger/history/header.h"
#include "trigger/net/answer.h"
#include "trigger/targets/host.h"

/* The number of a host that a record does not have. */
#define PAST_NOWHERE SIZE_MAX

struct past_result {
    struct result result;
    bool provisional;
    bool output_on_node; /* it was too long to be recorded */
    bool events_on_node;
    struct buffer output[OUTPUT_STREAM_COUNT];
    struct buffer events; /* packed */
};

struct past_host {
    bool sent;         /* the request may have left */
    uint64_t instance; /* for that one of the machines on a broker, or 0 */
    bool accepted;
    bool is_volatile;
    bool timed_out;           /* --wait-back gave up on it, whatever was recorded since */
    struct past_result *last; /* the last result recorded, or NULL */
};

/* Start from {0}. */
struct past {
    struct jobid job;
    struct header header;
    struct hosts hosts;
    struct past_host *marks; /* one for each host */
    bool alive;              /* its process is still at work */
    bool ended;
    bool cancelled; /* `rouse cancel` was given for all of it */
    bool doubtful;  /* damaged, or cut short by a reboot, so marks may be missing */
};

/* Free the result either way. */
bool past_parse(struct past *past, const char *bytes, size_t length, struct error *error);
/* errno is ENOENT if there is no such record. Free the result either way. */
bool past_load(struct past *past, const char *state_dir, const struct jobid *job,
               struct error *error);
/* All that the record alone can say. `answer` starts from {0}. Returns whether that is final. */
bool past_answer(const struct past *past, size_t host, struct answer *answer);
/* Whether the record has all of that host's output; or all of its events. */
bool past_has_output(const struct past *past, size_t host);
bool past_has_events(const struct past *past, size_t host);
void past_free(struct past *past);
