/* The counts may wrap around, so they are only ever compared by their difference. */
#include "common/broker/flow.h"

bool flow_has_credit(const struct flow *flow)
{
    return flow->sent - flow->confirmed < FLOW_WINDOW;
}

bool flow_owes_credit(const struct flow *flow)
{
    return flow->delivered - flow->reported >= FLOW_WINDOW / 2;
}

void flow_stamp(struct flow *flow, struct frame *frame)
{
    frame->sequence = flow->sent;
    frame->delivered = flow->reported = flow->delivered;
    if (frame->type != FRAME_DATA && frame->type != FRAME_LAST)
        return;
    flow->sent++;
    flow->idle_paid_until_ms -= FLOW_IDLE_PERIOD_MS;
}

enum flow_verdict flow_ignore(struct flow *flow, int64_t now_ms)
{
    if (flow->idle_paid_until_ms < now_ms)
        flow->idle_paid_until_ms = now_ms;
    flow->idle_paid_until_ms += FLOW_IDLE_PERIOD_MS;
    int64_t owed = (flow->idle_paid_until_ms - now_ms) / FLOW_IDLE_PERIOD_MS;
    return owed > FLOW_IDLE_BURST ? FLOW_FLOOD : FLOW_NOTHING;
}

enum flow_verdict flow_judge(struct flow *flow, const struct frame *frame, int64_t now_ms)
{
    int32_t ahead = (int32_t)(frame->sequence - flow->received);
    if (ahead > 0)
        return FLOW_GAP;
    if (frame->delivered - flow->confirmed <= flow->sent - flow->confirmed)
        flow->confirmed = frame->delivered;
    if (ahead < 0 || frame->type == FRAME_KEEPALIVE)
        return flow_ignore(flow, now_ms);
    if (frame->length && flow->received - flow->reported >= FLOW_WINDOW)
        return FLOW_FLOOD;
    flow->received++;
    return FLOW_NEXT;
}
