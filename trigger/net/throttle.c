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

bool throttle_has_room(const struct throttle *throttle, enum lane lane)
{
    if (lane == LANE_FULL)
        return throttle->inside[lane] < THROTTLE_FULL_PER_WORKER * throttle->workers;
    return throttle->inside[lane] < THROTTLE_RESUMED_AT_FIRST + throttle->resumed &&
           throttle->inside[lane] < THROTTLE_RESUMED_MAX;
}

bool throttle_wants_worker(const struct throttle *throttle, enum lane lane)
{
    return lane == LANE_FULL && throttle->workers > 1 && throttle->inside[LANE_FULL] > 1;
}
