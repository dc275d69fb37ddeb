#include "trigger/net/throttle.h"

/* A resumed handshake is a hundredth of a full one, so a few declined make up most of the work. */
#define DECLINED_FEW 2
#define DECLINED_ONE_IN 8

enum lane throttle_lane(const struct throttle *throttle, bool has_session)
{
    bool stale = throttle->declined >= DECLINED_FEW &&
                 throttle->declined * DECLINED_ONE_IN > throttle->declined + throttle->resumed;
    return has_session && !stale ? LANE_RESUMED : LANE_FULL;
}

static size_t limit_of(const struct throttle *throttle, enum lane lane)
{
    if (lane == LANE_FULL)
        return THROTTLE_FULL_PER_WORKER * throttle->workers;
    size_t earned = THROTTLE_RESUMED_AT_FIRST + throttle->resumed;
    return earned < THROTTLE_RESUMED_MAX ? earned : THROTTLE_RESUMED_MAX;
}

bool throttle_has_room(const struct throttle *throttle, enum lane lane)
{
    return throttle->inside[lane] < limit_of(throttle, lane);
}

bool throttle_has_room_to_dial(const struct throttle *throttle, enum lane lane)
{
    return throttle->shaking[lane] < limit_of(throttle, lane) &&
           throttle->inside[lane] < limit_of(throttle, lane) + throttle->silent;
}

bool throttle_is_overrun(const struct throttle *throttle, enum lane lane)
{
    return throttle->shaking[lane] >= THROTTLE_OVERSHOOT * limit_of(throttle, lane);
}

bool throttle_wants_worker(const struct throttle *throttle, enum lane lane)
{
    if (throttle->workers < 2)
        return false;
    if (lane == LANE_FULL)
        return throttle->inside[LANE_FULL] > 1;
    size_t at_once = throttle->inside[LANE_RESUMED] + throttle->silent;
    return at_once >= THROTTLE_RESUMED_CROWD &&
           throttle->resumed + at_once >= THROTTLE_RESUMED_UNAIDED;
}
