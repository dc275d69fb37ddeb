/* How a job or a request ended: on the wire, in records, and in both programs. */
#pragma once

#include "common/protocol/events.h"
#include "common/protocol/info.h"

#define RESULT_MESSAGE_MAX 2048

/* Why, for a result that a program must tell from others with the same outcome. */
enum cause {
    CAUSE_NONE,
    CAUSE_ACL_BROKEN,
    CAUSE_UNREVIEWED, /* from the tool: `apply` changed what its preview did not list */
    CAUSE_NO_PREVIEW, /* from the tool: `apply` skipped a host whose preview is of no use */
};

struct resource_counts {
    int64_t changed;
    int64_t failed;
    int64_t pending;
};

/* It owns all that it points to. Start from {0}, which is `unknown`. */
struct result {
    enum outcome outcome;
    struct jobid job; /* empty if it answers only one request, and says nothing about the job */
    char *message;    /* may be NULL, like the other pointers */
    enum cause cause;
    struct maybe_number exit_code;
    struct maybe_number duration_ms;
    int64_t passes;
    bool truncated;
    bool is_volatile;
    bool missing;
    bool pruned;
    int64_t log_begins_at;   /* if that is later than what `log` asked for */
    struct jobid retried_as; /* another retry of the same job, which this one gave way to */
    char *boot_id;
    struct resource_counts *resources;
    bool noop;                         /* Puppet enforced nothing, whoever told it so */
    struct event_counts *event_counts; /* if the run gave a list of events, even an empty one */
    bool events_cut;
    struct info *info;
    struct hold_info *hold;
    json_t *unknown; /* what a newer node adds */
};
/* Its variants are VARIANT(op), for the request that it answers. */
extern const struct field result_fields[];

/* A result with a message, which is cut at RESULT_MESSAGE_MAX. */
struct result result_saying(enum outcome outcome, const char *format, ...) PRINTF_LIKE(2, 3);
/* Changes the outcome and the message alone. The arguments may point into the old message. */
void result_set(struct result *result, enum outcome outcome, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Takes what makes sense of a JSON object. An outcome that it does not know gives `unknown`. */
struct result result_read(const json_t *object);
struct result result_copy(const struct result *result);
void result_free(struct result *result);
