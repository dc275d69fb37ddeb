/*
 * How many calls may be connecting at once, and where their handshakes run. Without a gate, a
 * thousand RSA handshakes would queue for the processor until their deadlines passed, at both ends.
 * It does no I/O.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* About a second of work, at the cost of RSA-4096. */
#define GATE_FULL_PER_WORKER 32
/* Any of these may turn out to be full, so the limit grows only as sessions prove good. */
#define GATE_RESUMED_AT_FIRST 128
#define GATE_RESUMED_MAX 512

/* A call that has waited this long is waiting for its node, and stops counting. */
#define GATE_DIAL_PATIENCE_MS 100
#define GATE_HANDSHAKE_PATIENCE_MS 1500

enum lane {
    LANE_FULL,
    LANE_RESUMED,
};

/* Start from {.workers = N}, where N is at least 1. */
struct gate {
    size_t workers;
    size_t inside[2]; /* by lane; the caller counts calls in and out */
    size_t resumed;   /* sessions that nodes took */
    size_t declined;  /* and those that they did not */
};

enum lane gate_lane(const struct gate *gate, bool has_session);
bool gate_has_room(const struct gate *gate, enum lane lane);
/* For a call that is counted inside. A worker pays only if another full handshake is under way. */
bool gate_wants_worker(const struct gate *gate, enum lane lane);
