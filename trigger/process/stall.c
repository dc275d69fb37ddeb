#include "trigger/process/stall.h"

#include "common/base/alloc.h"
#include "common/base/clock.h"

#define TICK_MS 200
/* A longer gap between two looks at the clock is a stall. */
#define GAP_MAX_MS SECOND_MS

static int64_t seen_at_ms;
static int64_t total_ms;

int64_t stall_total_ms(void)
{
    int64_t now_ms = clock_steady_ms();
    if (seen_at_ms && now_ms - seen_at_ms > GAP_MAX_MS)
        total_ms += now_ms - seen_at_ms - TICK_MS;
    seen_at_ms = now_ms;
    return total_ms;
}

void stall_note_since(int64_t began_at_ms)
{
    seen_at_ms = clock_steady_ms();
    total_ms += seen_at_ms - began_at_ms;
}

static void on_tick(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
    stall_total_ms();
}

struct event *stall_watch(struct event_base *base)
{
    struct event *tick = event_new(base, -1, EV_PERSIST, on_tick, NULL);
    struct timeval span = clock_timeval(TICK_MS);
    event_add(tick, &span);
    return tick;
}
