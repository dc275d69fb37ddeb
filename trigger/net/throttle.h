/*
 * How many connections may be connecting at once, and where their handshakes run. Without a
 * throttle, a thousand RSA handshakes would queue for the processor until their deadlines passed,
 * at both ends. It does no I/O.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* About a second of work, at the cost of RSA-4096. */
#define THROTTLE_FULL_PER_WORKER 32
/* Any of these may turn out to be full, so the limit grows only as sessions prove good. */
#define THROTTLE_RESUMED_AT_FIRST 128
#define THROTTLE_RESUMED_MAX 512
/*
 * Workers take resumed ones too, once this many have begun, while a crowd is connecting. Later is
 * worse: a worker keeps a copy of all the connections that the tool had when it forked.
 */
#define THROTTLE_RESUMED_UNAIDED 200
#define THROTTLE_RESUMED_CROWD 8

/* A connection that has waited this long is waiting for its node, and stops counting. */
#define THROTTLE_DIAL_PATIENCE_MS 100
#define THROTTLE_HANDSHAKE_PATIENCE_MS 1500
/* Distant nodes look silent at first, and then all answer. This many times the limit may go on. */
#define THROTTLE_OVERSHOOT 4

enum lane {
    LANE_FULL,
    LANE_RESUMED,
};

/* Start from {.workers = N}, where N is at least 1. */
struct throttle {
    size_t workers;
    size_t inside[2];  /* by lane; the caller counts connections in and out */
    size_t shaking[2]; /* those of them that are connected */
    size_t silent;     /* still dialling, past their patience */
    size_t resumed;    /* sessions that nodes took */
    size_t declined;   /* and those that they did not */
};

enum lane throttle_lane(const struct throttle *throttle, bool has_session);
bool throttle_has_room(const struct throttle *throttle, enum lane lane);
/*
 * Whether a node that may be dead can be dialled. Each silent one makes room for another, so that
 * thousands of dead hosts cost little more than one timeout.
 */
bool throttle_has_room_to_dial(const struct throttle *throttle, enum lane lane);
/* Whether one that was let in like that, and has answered, must go back to wait. */
bool throttle_is_overrun(const struct throttle *throttle, enum lane lane);
/* For one that is counted inside. A worker pays only if other handshakes are under way. */
bool throttle_wants_worker(const struct throttle *throttle, enum lane lane);
