/*
 * The numbers of one end of a stream: what was sent, what may be, and whether a frame is the next.
 * NATS loses messages without telling anyone, so nothing else would notice. It does no I/O.
 */
#pragma once

#include "common/broker/frame.h"

/* Frames of data that may be on their way. An empty FRAME_LAST needs no credit. */
#define FLOW_WINDOW 8
/* Frames that bring no data: a burst, then one a period, and one for each that was sent. */
#define FLOW_IDLE_BURST 256
#define FLOW_IDLE_PERIOD_MS 50

/* Start from {0}. */
struct flow {
    uint32_t sent;
    uint32_t confirmed; /* of those, how many the peer has passed on */
    uint32_t received;
    uint32_t delivered; /* of those, how many were passed on. The owner sets it */
    uint32_t reported;  /* `delivered`, as the peer was last told it */
    int64_t idle_paid_until_ms;
};

enum flow_verdict {
    FLOW_GAP,     /* a frame was lost */
    FLOW_FLOOD,   /* the peer sends without credit, or too many frames that bring nothing */
    FLOW_NOTHING, /* a keepalive, or a frame that has come before */
    FLOW_NEXT,    /* its bytes are the stream's next */
};

bool flow_has_credit(const struct flow *flow);
/* Whether the peer needs a frame now, so as not to run out of credit. */
bool flow_owes_credit(const struct flow *flow);
/* Gives its numbers to a frame that is about to be sent. */
void flow_stamp(struct flow *flow, struct frame *frame);
/* For data and keepalives. */
enum flow_verdict flow_judge(struct flow *flow, const struct frame *frame, int64_t now_ms);
/* Counts a frame that is passed over. */
enum flow_verdict flow_ignore(struct flow *flow, int64_t now_ms);
