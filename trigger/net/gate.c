#include "trigger/net/gate.h"

/* A resumed handshake is a hundredth of a full one, so a few declined make up most of the work. */
#define DECLINED_FEW 2
#define DECLINED_ONE_IN 8

enum lane gate_lane(const struct gate *gate, bool has_session)
{
    bool stale = gate->declined >= DECLINED_FEW &&
                 gate->declined * DECLINED_ONE_IN > gate->declined + gate->resumed;
    return has_session && !stale ? LANE_RESUMED : LANE_FULL;
}

bool gate_has_room(const struct gate *gate, enum lane lane)
{
    if (lane == LANE_FULL)
        return gate->inside[lane] < GATE_FULL_PER_WORKER * gate->workers;
    return gate->inside[lane] < GATE_RESUMED_AT_FIRST + gate->resumed &&
           gate->inside[lane] < GATE_RESUMED_MAX;
}

bool gate_wants_worker(const struct gate *gate, enum lane lane)
{
    return lane == LANE_FULL && gate->workers > 1 && gate->inside[LANE_FULL] > 1;
}
