/* One line that a node sends (docs/protocol.md). */
#pragma once

#include "common/protocol/log_entry.h"
#include "common/protocol/result.h"

enum reply_type {
    REPLY_OTHER, /* from a newer node, and to be ignored */
    REPLY_ACCEPTED,
    REPLY_STATE,
    REPLY_OUTPUT,
    REPLY_EVENTS,
    REPLY_PACE,
    REPLY_CONTINUE,
    REPLY_RESULT,
    REPLY_LOG,
};

/* A job's state, as callers see it. */
enum progress {
    PROGRESS_UNSTATED,
    PROGRESS_WAITING,
    PROGRESS_RUNNING,
    PROGRESS_ENDED,
};

enum output_stream {
    OUTPUT_STDOUT,
    OUTPUT_STDERR,
};
#define OUTPUT_STREAM_COUNT 2
extern const char *const output_stream_names[OUTPUT_STREAM_COUNT + 1];

/* One from reply_parse() owns all that it points to. One for reply_format() may borrow it. */
struct reply {
    enum reply_type type;
    struct jobid job;

    /* accepted and state */
    enum progress state;
    char *message;

    /* accepted */
    char *action;
    struct strmap params;
    char *caller;
    char *reason;
    int64_t until_stable;
    bool diff;
    bool enforce;
    int64_t due_at;
    bool is_volatile;
    char *boot_id;
    struct strmap pace;
    struct strlist where;
    struct strlist retry_of;
    enum gates_outcome gates;

    /* output and events */
    enum output_stream stream;
    struct maybe_number next;
    struct buffer bytes; /* for events, in their packed form */
    bool has_strays;     /* the list also had what is no event to this version */

    /* pace */
    char *parallel;
    char *max_fail;
    bool reboots;

    struct log_entry entry; /* log */
    struct result result;
};

/*
 * For a line from a node, which is distrusted. An error reads on from "the node sent". Free the
 * reply either way.
 */
bool reply_parse(struct reply *reply, const char *line, size_t length, struct error *error);
/* Adds the line that answers an `op` request. Output and events go as their record has them. */
void reply_format(struct buffer *out, const struct reply *reply, enum op op);
void reply_free(struct reply *reply);
