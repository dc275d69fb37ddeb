/*
 * The audit log: a JSON line for each decision and each result, in a file and to syslog. It never
 * blocks. Lines that the file does not take in time go to a spare log in runtime_dir.
 */
#pragma once

#include <event2/event.h>

#include "listener/root/jobs/job.h"
#include "listener/root/store/places.h"

#define AUDIT_SPARE_LOG "audit.log"

struct audit *audit_new(struct event_base *loop, const struct places *places);
/* Copies both. `syslog` may be SETTING_NONE. */
void audit_configure(struct audit *audit, const char *path, const char *syslog);
bool audit_is_idle(const struct audit *audit);
bool audit_is_stalled(const struct audit *audit);
/* Blocks until the lines are written, or the file has stalled. */
void audit_finish(struct audit *audit);
void audit_free(struct audit *audit);

struct decision {
    const struct caller *caller;
    const struct request *request; /* NULL if it was never parsed */
    bool allowed;
    const char *rule;            /* empty for the default; NULL if the ACL was not asked */
    const struct result *answer; /* NULL when the request goes ahead */
    const char *note;
    bool starts_nothing; /* then a long request is cut short */
};
/* Returns the size of the line. */
size_t audit_decision(struct audit *audit, const struct decision *decision);
size_t audit_result(struct audit *audit, const struct job *job);
/* Calls `done` once, later, with whether the line that was just added is safe somewhere. */
void audit_then(struct audit *audit, void (*done)(void *context, void *subject, bool written),
                void *context, void *subject);
