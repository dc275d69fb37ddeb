#include "trigger/rollout/absent.h"

#include <stdlib.h>

#include "common/base/clock.h"

#define PAUSE_FIRST_MS INT64_C(250)
#define PAUSE_LONGEST_MS (10 * SECOND_MS)
/* What the last try gets, when the time is all but up. */
#define LAST_TRY_MS SECOND_MS

struct absent_host {
    struct absent *absent;
    struct event *timer; /* NULL unless it is absent now */
    struct exchange *ping;
    struct answer answer;
    int64_t give_up_at_ms; /* 0 if it was never absent */
    int64_t pause_ms;
};

struct absent {
    const struct fleet *fleet;
    int64_t keep_trying_ms;
    size_t spare_connections;
    const struct absent_handler *handler;
    void *context;
    struct absent_host *hosts;
    bool ending;
};

static size_t number_of(const struct absent_host *host)
{
    return (size_t)(host - host->absent->hosts);
}

static void forget(struct absent_host *host)
{
    event_free(host->timer);
    host->timer = NULL;
    answer_free(&host->answer);
}

static void give_up(struct absent_host *host)
{
    const struct absent *absent = host->absent;
    absent->handler->on_given_up(absent->context, number_of(host), &host->answer);
    forget(host);
}

/* The pauses grow, and are spread out, as hosts often go down together. */
static void try_later(struct absent_host *host)
{
    int64_t pause_ms = host->pause_ms - (int64_t)(jobid_random() % (uint64_t)(host->pause_ms / 2));
    int64_t left_ms = host->give_up_at_ms - clock_steady_ms();
    struct timeval span = clock_timeval(pause_ms < left_ms ? pause_ms : left_ms);
    evtimer_add(host->timer, &span);
    host->pause_ms = 2 * host->pause_ms < PAUSE_LONGEST_MS ? 2 * host->pause_ms : PAUSE_LONGEST_MS;
}

static void try_later_or_give_up(struct absent_host *host)
{
    if (host->absent->ending || clock_steady_ms() >= host->give_up_at_ms)
        give_up(host);
    else
        try_later(host);
}

static void on_answer(void *context, struct answer *answer)
{
    struct absent_host *host = context;
    struct absent *absent = host->absent;
    host->ping = NULL;
    absent->spare_connections++;
    /* A refusal is a sign of life too, and the job's own request will meet the same one. */
    if (absent->ending || outcome_kind(answer->result.outcome) == OUTCOME_KIND_OPEN ||
        answer->result.outcome == OUTCOME_UNREACHABLE) {
        try_later_or_give_up(host);
        return;
    }
    forget(host);
    absent->handler->on_back(absent->context, number_of(host));
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    static const struct request ping = {.op = OP_PING};
    static const struct exchange_handler handler = {.on_answer = on_answer};
    struct absent_host *host = context;
    struct absent *absent = host->absent;
    if (!absent->spare_connections) {
        try_later_or_give_up(host);
        return;
    }
    int64_t left_ms = host->give_up_at_ms - clock_steady_ms();
    struct exchange_plan plan = {EXCHANGE_ASK, &ping,
                                 .timeout_ms = left_ms > LAST_TRY_MS ? left_ms : LAST_TRY_MS};
    absent->spare_connections--;
    host->ping = exchange_open(absent->fleet, number_of(host), &plan, &handler, host);
}

struct absent *absent_new(const struct fleet *fleet, int64_t keep_trying_ms, size_t connections,
                          const struct absent_handler *handler, void *context)
{
    struct absent *absent = xcalloc(1, sizeof *absent);
    *absent = (struct absent){
        fleet,   keep_trying_ms, connections,
        handler, context,        .hosts = xcalloc(fleet->hosts.count, sizeof *absent->hosts)};
    return absent;
}

bool absent_add(struct absent *absent, size_t number, const struct answer *answer)
{
    struct absent_host *host = &absent->hosts[number];
    int64_t now_ms = clock_steady_ms();
    if (!host->give_up_at_ms)
        *host = (struct absent_host){absent, .give_up_at_ms = now_ms + absent->keep_trying_ms,
                                     .pause_ms = PAUSE_FIRST_MS};
    if (now_ms >= host->give_up_at_ms)
        return false;
    host->answer = (struct answer){result_copy(&answer->result), .op = answer->op};
    host->timer = evtimer_new(absent->fleet->base, on_timer, host);
    try_later(host);
    return true;
}

void absent_end(struct absent *absent)
{
    absent->ending = true;
    for (size_t number = 0; number < absent->fleet->hosts.count; number++) {
        struct absent_host *host = &absent->hosts[number];
        if (host->ping)
            exchange_abandon(host->ping);
        else if (host->timer)
            give_up(host);
    }
    free(absent->hosts);
    free(absent);
}
