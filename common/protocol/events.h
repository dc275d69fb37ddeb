/* Events: what a run did, or would do, to each resource (docs/previews.md). */
#pragma once

#include "common/base/buffer.h"
#include "common/protocol/schema.h"

/* The most that one run lists. Its counts go on past these. */
#define EVENTS_MAX 50000
#define EVENTS_SIZE_MAX ((size_t)12 << 20)

/* Longer texts are cut. All of one event fits a reply, even at six bytes of JSON for each. */
#define EVENT_NAME_MAX 1024
#define EVENT_MESSAGE_MAX 4096
#define EVENT_DIFF_MAX ((size_t)32 << 10)

/* The property of a restart. */
#define EVENT_REFRESH "refresh"

enum event_status {
    EVENT_UNSTATED,
    EVENT_CHANGED,
    EVENT_PENDING,
    EVENT_FAILED,
    EVENT_SKIPPED,
};
/* Ends in NULL. */
extern const char *const event_status_names[];

/* Only `resource` and `status` are always set. libevent has taken the shorter name. */
struct resource_event {
    char *resource;
    char *property;
    enum event_status status;
    char *message;
    char *diff;
    char *file;
    int64_t line;
};
extern const struct field event_fields[];

/* Each event counts once: a refresh that did not fail is a restart, and not a change. */
struct event_counts {
    int64_t changed;
    int64_t pending;
    int64_t failed;
    int64_t skipped;
    int64_t restarts;
    int64_t pending_restarts;
};
extern const struct field event_counts_fields[];

/* Whether it has a resource and a status. */
bool event_is_whole(const struct resource_event *event);
bool event_is_refresh(const struct resource_event *event);
void event_count(struct event_counts *counts, const struct resource_event *event);
/* Sums stop at WIRE_NUMBER_MAX, and a count below zero is taken as zero. */
void event_counts_add(struct event_counts *sum, const struct event_counts *more);

/*
 * The packed form, in which events are kept between the wire and their use: seven texts, each
 * ended by NUL. Packing cuts texts to their limits.
 */
void event_pack(struct buffer *out, const struct resource_event *event);
/*
 * Reads the event at `*offset`, and advances that. The event borrows from `packed`, which may hold
 * anything. False at the end, and at whatever event_pack() would not have written.
 */
bool event_unpack(const struct buffer *packed, size_t *offset, struct resource_event *event);
/* Packs each whole event of a JSON list, and returns whether there was nothing else in it. */
bool events_pack_json(struct buffer *out, const json_t *list);
/* A new JSON object. */
json_t *event_to_json(const struct resource_event *event);
