/*
 * What `rouse log` needs of one line of a node's audit log. The members have the same names in the
 * file and in a `log` reply, so one table reads both.
 */
#pragma once

#include "common/protocol/outcome.h"
#include "common/protocol/request.h"

/* It owns its texts and lists. */
struct log_entry {
    char time[sizeof "2026-03-01T14:05:09.123Z"];
    char *event; /* LOG_DECISION or LOG_RESULT */
    char *caller;
    char *op;
    struct jobid job;
    char *action;
    struct strmap params;
    struct strlist where;
    bool diff;
    bool enforce;
    char *reason;
    char *outcome; /* NULL for a request that went ahead */
    char *message;
};
extern const struct field log_entry_fields[];

#define LOG_DECISION "decision"
#define LOG_RESULT "result"

/* Milliseconds since 1970, or 0 if it is not such a time as an entry has. */
int64_t log_time_parse(const char *time);
