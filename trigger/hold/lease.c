#include "trigger/hold/lease.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "trigger/process/console.h"

/* Also how soon a forced release is noticed. */
#define RENEW_AT_LEAST_EVERY_MS (10 * SECOND_MS)
#define RENEWALS_PER_TERM 5
/* How long a host that has yet to be quiet may be out of reach. */
#define OUTAGE_MS MINUTE_MS
#define RETRY_MS INT64_C(200)
/* A renewal may take this long, however short the hold. */
#define ANSWER_AT_LEAST_MS (5 * SECOND_MS)

static int64_t interval_ms(const struct lease *lease)
{
    int64_t part_ms = lease->for_ms / RENEWALS_PER_TERM;
    return part_ms < RENEW_AT_LEAST_EVERY_MS ? part_ms : RENEW_AT_LEAST_EVERY_MS;
}

static size_t number_of(const struct lease_host *host)
{
    return (size_t)(host - host->lease->hosts);
}

static void set_state(struct lease_host *host, enum lease_state state)
{
    host->lease->counts[host->state]--;
    host->lease->counts[state]++;
    host->state = state;
}

static void keep_answer(struct lease_host *host, struct answer *answer)
{
    answer_free(&host->answer);
    host->answer = *answer;
    *answer = (struct answer){0};
}

static void ask_in(struct lease_host *host, int64_t span_ms)
{
    struct timeval span = clock_timeval(span_ms);
    if (!host->lease->stopped)
        evtimer_add(host->due, &span);
}

static void confirm(struct lease_host *host)
{
    if (!host->confirmed)
        host->confirmed_at_ms = clock_steady_ms();
    host->may_hold = host->confirmed = true;
    host->unanswered = false;
    host->good_until_ms = host->asked_at_ms + host->lease->for_ms;
    set_state(host, host->state == LEASE_QUIET ? LEASE_QUIET : LEASE_TAKEN);
}

static bool may_send(void *context, uint64_t instance)
{
    struct lease_host *host = context;
    struct error error;
    if (!host->may_hold && !record_sent(host->lease->record, number_of(host), instance, &error)) {
        console_note("%s", error.text);
        return false;
    }
    host->sent_now = true;
    host->asked_at_ms = clock_steady_ms();
    return true;
}

static void on_state(void *context, const struct reply *reply)
{
    struct lease_host *host = context;
    if (reply->type != REPLY_ACCEPTED)
        return;
    confirm(host);
    /* The wait for quiet is broken off for each renewal. */
    ask_in(host, interval_ms(host->lease));
}

static void note_rival(struct lease_host *host, const char *rival)
{
    struct lease *lease = host->lease;
    lease->must_yield |= strcmp(rival, lease->job.text) < 0;
    set_state(host, LEASE_RIVAL);
    ask_in(host, RETRY_MS);
}

/* A node that cannot be asked still holds until the time it last agreed to. */
static bool is_worth_asking(const struct lease_host *host)
{
    int64_t left_ms = host->good_until_ms - clock_steady_ms();
    return left_ms > 0 && (host->state == LEASE_QUIET || host->lease->for_ms - left_ms < OUTAGE_MS);
}

static void take_refusal(struct lease_host *host, struct answer *answer)
{
    bool ended =
        answer->about_job || answer->result.outcome == OUTCOME_FAILED || answer->result.hold;
    if (host->confirmed && !ended && is_worth_asking(host)) {
        host->unanswered = true;
        ask_in(host, interval_ms(host->lease) / 2);
        return;
    }
    if (host->sent_now && (outcome_kind(answer->result.outcome) == OUTCOME_KIND_OPEN ||
                           answer->result.outcome == OUTCOME_BUSY))
        host->may_hold = true;
    host->lease->unmatched += answer->result.outcome == OUTCOME_UNMATCHED;
    keep_answer(host, answer);
    if (host->answer.result.hold && !host->confirmed)
        note_rival(host, host->answer.result.hold->job.text);
    else
        set_state(host, LEASE_NONE);
}

static void start_queued(struct lease *lease);

static void on_answer(void *context, struct answer *answer)
{
    struct lease_host *host = context;
    struct lease *lease = host->lease;
    host->exchange = NULL;
    host->queue->open--;
    host->queue = NULL;
    lease->open--;
    if (answer->result.outcome == OUTCOME_OK || answer->result.outcome == OUTCOME_STARTED) {
        confirm(host);
        if (host->state != LEASE_QUIET)
            keep_answer(host, answer);
        set_state(host, LEASE_QUIET);
        ask_in(host, interval_ms(lease));
    } else if (answer->result.outcome == OUTCOME_RUNNING) {
        ask_in(host, 0);
    } else if (lease->stopped) {
        host->may_hold |= host->sent_now;
    } else {
        take_refusal(host, answer);
    }
    start_queued(lease);
}

static void ask(struct lease_host *host)
{
    static const struct exchange_handler handler = {may_send, on_state, .on_answer = on_answer};
    struct lease *lease = host->lease;
    struct exchange_plan plan = {
        EXCHANGE_ASK,
        host->state == LEASE_QUIET ? &lease->renewal : lease->request,
        &lease->job,
        .timeout_ms = host->confirmed ? interval_ms(lease) + ANSWER_AT_LEAST_MS : 0,
        .urgent = host->queue == &lease->queues[QUEUE_RENEWAL],
    };
    host->sent_now = false;
    host->queue->open++;
    lease->open++;
    host->exchange = exchange_open(lease->fleet, number_of(host), &plan, &handler, host);
}

static void start_queued(struct lease *lease)
{
    for (int kind = 0; kind < QUEUE_COUNT && !lease->stopped; kind++) {
        struct lease_queue *queue = &lease->queues[kind];
        while (!STAILQ_EMPTY(&queue->waiting) && queue->open < queue->open_max) {
            struct lease_host *host = STAILQ_FIRST(&queue->waiting);
            STAILQ_REMOVE_HEAD(&queue->waiting, siblings);
            ask(host);
        }
    }
}

static void enqueue(struct lease_host *host)
{
    if (host->queue)
        return;
    enum lease_queue_kind kind = !host->confirmed   ? QUEUE_NOT_HELD
                                 : host->unanswered ? QUEUE_RETRY
                                                    : QUEUE_RENEWAL;
    host->queue = &host->lease->queues[kind];
    STAILQ_INSERT_TAIL(&host->queue->waiting, host, siblings);
}

static void on_due(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct lease_host *host = context;
    if (host->exchange && host->state == LEASE_TAKEN)
        exchange_abandon(host->exchange);
    else if (host->state != LEASE_NONE)
        enqueue(host);
    start_queued(host->lease);
}

void lease_start(struct lease *lease, const struct fleet *fleet, const struct request *request,
                 size_t window, struct record *record)
{
    *lease = (struct lease){
        .job = request->job,
        .for_ms = request->for_ms,
        .hosts = xcalloc(fleet->hosts.count, sizeof *lease->hosts),
        .counts = {[LEASE_ASKING] = fleet->hosts.count},
        .fleet = fleet,
        .record = record,
        .request = request,
        .renewal = *request,
    };
    size_t quarter = (net_capacity(fleet->net) + 3) / 4;
    lease->queues[QUEUE_RENEWAL].open_max = 2 * quarter;
    lease->queues[QUEUE_RETRY].open_max = quarter;
    lease->queues[QUEUE_NOT_HELD].open_max = window < quarter ? window : quarter;
    for (int kind = 0; kind < QUEUE_COUNT; kind++)
        STAILQ_INIT(&lease->queues[kind].waiting);
    lease->renewal.renew = true;
    lease->renewal.where = (struct strlist){0}; /* a fact may change while the hold stands */
    for (size_t i = 0; i < fleet->hosts.count; i++) {
        struct lease_host *host = &lease->hosts[i];
        host->lease = lease;
        host->due = evtimer_new(fleet->base, on_due, host);
        enqueue(host);
    }
    start_queued(lease);
}

void lease_renew_all(struct lease *lease)
{
    for (size_t i = 0; i < lease->fleet->hosts.count; i++)
        if (lease->hosts[i].state == LEASE_QUIET)
            enqueue(&lease->hosts[i]);
    start_queued(lease);
}

static int latest_first(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a;
    int64_t right = *(const int64_t *)b;
    return (left < right) - (left > right);
}

int64_t lease_good_until_ms(const struct lease *lease, size_t needed)
{
    if (!needed || lease->counts[LEASE_QUIET] < needed)
        return 0;
    int64_t *ends = xcalloc(lease->counts[LEASE_QUIET], sizeof *ends);
    size_t count = 0;
    for (size_t i = 0; i < lease->fleet->hosts.count; i++)
        if (lease->hosts[i].state == LEASE_QUIET)
            ends[count++] = lease->hosts[i].good_until_ms;
    qsort(ends, count, sizeof *ends, latest_first);
    int64_t until_ms = ends[needed - 1];
    free(ends);
    return until_ms;
}

void lease_stop(struct lease *lease)
{
    lease->stopped = true;
    for (size_t i = 0; i < lease->fleet->hosts.count; i++) {
        evtimer_del(lease->hosts[i].due);
        if (lease->hosts[i].exchange)
            exchange_abandon(lease->hosts[i].exchange);
    }
}

void lease_free(struct lease *lease)
{
    lease_stop(lease);
    for (size_t i = 0; i < lease->fleet->hosts.count; i++) {
        event_free(lease->hosts[i].due);
        answer_free(&lease->hosts[i].answer);
    }
    free(lease->hosts);
}
