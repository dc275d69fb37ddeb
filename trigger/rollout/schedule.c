#include "trigger/rollout/schedule.h"

#include <assert.h>
#include <stdlib.h>

#include "common/base/alloc.h"

void schedule_init(struct schedule *schedule, const struct schedule_rules *rules, size_t host_count)
{
    assert(rules->window > 0);
    *schedule = (struct schedule){
        .rules = *rules,
        .places = xcalloc(host_count + 1, sizeof *schedule->places),
        .waiting = host_count,
        .in_canary = rules->canary > 0,
    };
}

void schedule_free(struct schedule *schedule)
{
    free(schedule->places);
    schedule->places = NULL;
}

void schedule_leave_out(struct schedule *schedule, size_t host)
{
    bool absent = schedule->places[host] == SCHEDULE_ABSENT;
    assert(absent || schedule->places[host] == SCHEDULE_WAITING);
    schedule->places[host] = SCHEDULE_ENDED;
    schedule->absent -= absent;
    schedule->waiting -= !absent;
}

static bool stage_is_full(const struct schedule *schedule)
{
    size_t size = schedule->in_canary ? schedule->rules.canary : schedule->rules.batch;
    return size && schedule->stage_used >= size;
}

static void stop(struct schedule *schedule, enum schedule_stop cause)
{
    if (schedule->stop == SCHEDULE_GOING)
        schedule->stop = cause;
}

static bool has_room(const struct schedule *schedule, int64_t now_ms)
{
    return schedule->stop == SCHEDULE_GOING && schedule->waiting &&
           schedule->active < schedule->rules.window && !stage_is_full(schedule) &&
           now_ms >= schedule->resume_at_ms;
}

void schedule_take(struct schedule *schedule, size_t host)
{
    assert(schedule->places[host] == SCHEDULE_WAITING);
    schedule->places[host] = SCHEDULE_ACTIVE;
    schedule->waiting--;
    schedule->active++;
    schedule->stage_used++;
}

bool schedule_next(struct schedule *schedule, int64_t now_ms, size_t *host)
{
    if (!has_room(schedule, now_ms) || schedule->unconfirmed)
        return false;
    while (schedule->places[schedule->first_waiting] != SCHEDULE_WAITING)
        schedule->first_waiting++;
    *host = schedule->first_waiting++;
    schedule_take(schedule, *host);
    return true;
}

bool schedule_needs_confirming(const struct schedule *schedule, int64_t now_ms)
{
    return schedule->unconfirmed && has_room(schedule, now_ms);
}

void schedule_confirm(struct schedule *schedule)
{
    schedule->unconfirmed = false;
}

void schedule_count_failure(struct schedule *schedule, enum outcome outcome)
{
    enum outcome_kind kind = outcome_kind(outcome);
    /* An open host may be the one that the job has just knocked off the network. */
    if (kind != OUTCOME_KIND_FAILED && kind != OUTCOME_KIND_OPEN)
        return;
    if (schedule->in_canary)
        stop(schedule, SCHEDULE_CANARY_FAILED);
    if (++schedule->failures > schedule->rules.max_fail)
        stop(schedule, SCHEDULE_TOO_MANY_FAILED);
}

void schedule_finish(struct schedule *schedule, size_t host, enum outcome outcome, int64_t now_ms)
{
    assert(schedule->places[host] == SCHEDULE_ACTIVE);
    schedule->places[host] = SCHEDULE_ENDED;
    schedule->active--;
    /* A host that the job is not meant for proves nothing about it, nor does one that is down. */
    if (outcome == OUTCOME_UNMATCHED ||
        (outcome == OUTCOME_UNREACHABLE && ++schedule->down <= schedule->rules.allow_down))
        schedule->stage_used--;
    else if (schedule->in_canary && outcome_kind(outcome) != OUTCOME_KIND_GOOD)
        stop(schedule, SCHEDULE_CANARY_FAILED);
    if (schedule->in_canary && outcome == OUTCOME_STARTED)
        stop(schedule, SCHEDULE_CANARY_UNSEEN);
    schedule_count_failure(schedule, outcome);

    if (stage_is_full(schedule) && !schedule->active) {
        schedule->in_canary = false;
        schedule->stage_used = 0;
        schedule->resume_at_ms = now_ms + schedule->rules.batch_wait_ms;
        schedule->unconfirmed = schedule->rules.confirm;
    }
}

void schedule_mark_absent(struct schedule *schedule, size_t host)
{
    assert(schedule->places[host] == SCHEDULE_ACTIVE);
    schedule->places[host] = SCHEDULE_ABSENT;
    schedule->active--;
    schedule->absent++;
    schedule->stage_used--;
}

void schedule_requeue(struct schedule *schedule, size_t host)
{
    if (schedule->places[host] != SCHEDULE_ABSENT)
        schedule_mark_absent(schedule, host);
    schedule->places[host] = SCHEDULE_WAITING;
    schedule->absent--;
    schedule->waiting++;
    if (host < schedule->first_waiting)
        schedule->first_waiting = host;
}

void schedule_tighten(struct schedule *schedule, size_t window, size_t max_fail)
{
    assert(window > 0);
    if (window < schedule->rules.window)
        schedule->rules.window = window;
    if (max_fail < schedule->rules.max_fail)
        schedule->rules.max_fail = max_fail;
    if (schedule->failures > schedule->rules.max_fail)
        stop(schedule, SCHEDULE_TOO_MANY_FAILED);
}

bool schedule_widen(struct schedule *schedule, size_t window)
{
    if (window <= schedule->rules.window)
        return false;
    schedule->rules.window = window;
    return true;
}

void schedule_halt(struct schedule *schedule)
{
    stop(schedule, SCHEDULE_HALTED);
}

bool schedule_over(const struct schedule *schedule)
{
    return !schedule->active &&
           (schedule->stop != SCHEDULE_GOING || !(schedule->waiting + schedule->absent));
}

size_t share_at_most(struct share share, size_t total)
{
    return share.percent ? total * (size_t)share.amount / 100 : (size_t)share.amount;
}

size_t share_at_least(struct share share, size_t total)
{
    return share.percent ? (total * (size_t)share.amount + 99) / 100 : (size_t)share.amount;
}

size_t share_width(struct share share, size_t total)
{
    size_t width = share_at_most(share, total);
    return width ? width : 1;
}
