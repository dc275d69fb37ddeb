/* A request, as docs/protocol.md describes it. Both programs use this one definition. */
#pragma once

#include "common/base/buffer.h"
#include "common/base/clock.h"
#include "common/base/strlist.h"
#include "common/base/strmap.h"
#include "common/protocol/jobid.h"
#include "common/protocol/schema.h"

#define REQUEST_SPAN_MAX_MS (7 * DAY_MS)
/* As much as can be typed. */
#define REQUEST_DISABLE_MAX_MS (3650 * DAY_MS)
#define REQUEST_CONDITIONS_MAX 16
#define REQUEST_HOLDS_MAX 64
#define REQUEST_PACE_MAX 32
#define REQUEST_PASSES_MAX 100
#define REQUEST_RETRIES_MAX 16
/* The two members of `pace` that a node looks at. */
#define PACE_CHECK "check"
#define PACE_AFTER "after"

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
    OP_DISABLE,
    OP_ENABLE,
    OP_LOG,
    OP_COUNT,
};
#define OP_LAST_OF_FIRST_REVISION OP_CRL
/* Ends in NULL. */
extern const char *const op_names[OP_COUNT + 1];
/* OP_COUNT if there is no such op. `name` may be NULL. */
enum op op_find(const char *name);
bool op_makes_job(enum op op);

/* How a host fared at the gates that the admin host keeps after the job. */
enum gates_outcome {
    GATES_UNSAID,
    GATES_PASSED,
    GATES_FAILED,
};
extern const char *const gates_outcome_names[];

/* It owns its texts and lists. A member that is zero or empty is absent. */
struct request {
    enum op op;
    char *reason;
    struct strlist where;
    bool dry_run;
    struct jobid job;
    enum maybe_flag wait; /* see request_waits() */
    bool raw;
    int64_t from;

    /* start */
    char *action;
    struct strmap params;
    int64_t delay_ms;
    int64_t splay_ms;
    int64_t until_stable;
    bool diff;
    bool enforce;
    struct jobid hold;
    bool ask_pace;
    struct maybe_number resent_after_ms;
    struct strmap pace;      /* of the whole roll-out; a node keeps it and reports it */
    struct strlist retry_of; /* the first job, and the retries of it that led to this one */

    enum gates_outcome gates; /* show */
    bool settle;              /* show */
    int64_t for_ms;           /* hold */
    bool renew;               /* hold */
    struct strlist holds;     /* release */
    bool force;               /* release */
    int64_t size;             /* crl */
    struct strlist names;     /* facts */
    int64_t expires_after_ms; /* disable */
    int64_t since_ms;         /* log, which has `action` too */
    char *by;                 /* log and status */
};
/* Its variants are VARIANT(op). */
extern const struct field request_fields[];

/* For a line from a caller, who is distrusted. After a failure there is nothing to free. */
bool request_parse(struct request *request, const char *line, size_t length, struct error *error);
/* Whether a request that did not come from request_parse() is within the same limits. */
bool request_check(const struct request *request, struct error *error);
/* Adds the line that is sent. */
void request_format(struct buffer *out, const struct request *request);
struct request request_copy(const struct request *request);
void request_free(struct request *request);

/* Whether `text` may stand in `where`. */
bool request_check_condition(const char *text, struct error *error);
/* Whether a host of a roll-out with this `pace` is not done yet when the job has ended on it. */
bool pace_has_final_gate(const struct strmap *pace);
/* Whether the answer waits for the job's end. */
bool request_waits(const struct request *request);
