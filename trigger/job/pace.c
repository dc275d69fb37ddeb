#include "trigger/job/pace.h"

#include <assert.h>
#include <stdlib.h>

#include "common/base/alloc.h"

void pace_init(struct pace *pace, const struct pace_rules *rules, size_t host_count)
{
    assert(rules->window > 0);
    *pace = (struct pace){
        .rules = *rules,
        .places = xcalloc(host_count + 1, sizeof *pace->places),
        .waiting = host_count,
        .in_canary = rules->canary > 0,
    };
}

void pace_free(struct pace *pace)
{
    free(pace->places);
    pace->places = NULL;
}

void pace_leave_out(struct pace *pace, size_t host)
{
    assert(pace->places[host] == PACE_WAITING);
    pace->places[host] = PACE_ENDED;
    pace->waiting--;
}

static bool stage_is_full(const struct pace *pace)
{
    size_t size = pace->in_canary ? pace->rules.canary : pace->rules.batch;
    return size && pace->stage_used >= size;
}

static void stop(struct pace *pace, enum pace_stop cause)
{
    if (pace->stop == PACE_GOING)
        pace->stop = cause;
}

bool pace_next(struct pace *pace, int64_t now_ms, size_t *host)
{
    if (pace->stop != PACE_GOING || !pace->waiting || pace->active >= pace->rules.window ||
        stage_is_full(pace) || now_ms < pace->resume_at_ms)
        return false;
    while (pace->places[pace->first_waiting] != PACE_WAITING)
        pace->first_waiting++;
    *host = pace->first_waiting++;
    pace->places[*host] = PACE_ACTIVE;
    pace->waiting--;
    pace->active++;
    pace->stage_used++;
    return true;
}

void pace_finish(struct pace *pace, size_t host, enum outcome outcome, int64_t now_ms)
{
    assert(pace->places[host] == PACE_ACTIVE);
    pace->places[host] = PACE_ENDED;
    pace->active--;
    /* A host that the job is not meant for proves nothing about it. */
    if (outcome == OUTCOME_UNMATCHED)
        pace->stage_used--;

    enum outcome_kind kind = outcome_kind(outcome);
    if (pace->in_canary && kind != OUTCOME_KIND_GOOD)
        stop(pace, PACE_CANARY_FAILED);
    if (pace->in_canary && outcome == OUTCOME_STARTED)
        stop(pace, PACE_CANARY_UNSEEN);
    /* An open host may be the one that the job has just knocked off the network. */
    pace->failures += kind == OUTCOME_KIND_FAILED || kind == OUTCOME_KIND_OPEN;
    if (pace->failures > pace->rules.max_fail)
        stop(pace, PACE_TOO_MANY_FAILED);

    if (stage_is_full(pace) && !pace->active) {
        pace->in_canary = false;
        pace->stage_used = 0;
        pace->resume_at_ms = now_ms + pace->rules.batch_wait_ms;
    }
}

void pace_requeue(struct pace *pace, size_t host)
{
    assert(pace->places[host] == PACE_ACTIVE);
    pace->places[host] = PACE_WAITING;
    pace->active--;
    pace->waiting++;
    pace->stage_used--;
    if (host < pace->first_waiting)
        pace->first_waiting = host;
}

void pace_tighten(struct pace *pace, size_t window, size_t max_fail)
{
    assert(window > 0);
    if (window < pace->rules.window)
        pace->rules.window = window;
    if (max_fail < pace->rules.max_fail)
        pace->rules.max_fail = max_fail;
    if (pace->failures > pace->rules.max_fail)
        stop(pace, PACE_TOO_MANY_FAILED);
}

void pace_halt(struct pace *pace)
{
    stop(pace, PACE_HALTED);
}

bool pace_over(const struct pace *pace)
{
    return !pace->active && (pace->stop != PACE_GOING || !pace->waiting);
}

size_t pace_at_most(struct share share, size_t total)
{
    return share.percent ? total * (size_t)share.amount / 100 : (size_t)share.amount;
}

size_t pace_at_least(struct share share, size_t total)
{
    return share.percent ? (total * (size_t)share.amount + 99) / 100 : (size_t)share.amount;
}

size_t pace_width(struct share share, size_t total)
{
    size_t width = pace_at_most(share, total);
    return width ? width : 1;
}
