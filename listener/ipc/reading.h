/*
 * Between a keeper and the program that reads a run's events for it. The keeper starts
 * `READER_NAME READER_VERSION UID GID [JOB]`, with the file as standard input and a socket as
 * standard output. With JOB the file is Puppet's report, and otherwise an action's $ROUSE_EVENTS.
 * The answer is one struct events_reading and then the events, packed.
 */
#pragma once

#include "common/base/clock.h"
#include "common/protocol/events.h"

/* Not "roused-", so that "pkill roused" disturbs no run. */
#define READER_NAME "rouse-events"
/* A run may upgrade the reader under its own keeper, so this changes only with the answer's form.
 */
#define READER_VERSION "1"

#define READER_MEMORY_MAX ((size_t)128 << 20)
#define READER_DEADLINE_MS (2 * MINUTE_MS)
#define READING_SIZE_MAX (sizeof(struct events_reading) + EVENTS_SIZE_MAX)

/* Stands for the resource in a failure that came before any resource, such as a compile error. */
#define READING_CATALOG "Catalog"

enum reading_flag {
    READING_WHOLE = 1 << 0,  /* read to its end and, if a report, of this job; else see `problem` */
    READING_CUT = 1 << 1,    /* some events are not listed */
    READING_FAILED = 1 << 2, /* the report says that the run failed */
    READING_NOOP = 1 << 3,   /* the report says that the run enforced nothing */
    READING_FOREIGN = 1 << 4, /* it is sound, but another run's */
};

/* Any bytes make a valid one, once `problem` is ended. */
struct events_reading {
    struct event_counts counts;
    uint64_t flags;
    char problem[256]; /* may be empty */
};
