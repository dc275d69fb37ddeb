#include "listener/root/jobs/hold.h"

#include <string.h>

#include "common/base/units.h"
#include "listener/root/jobs/turn.h"

#define KEEPER_RETRY_MS 100
#define TELL_AFTER_MS SECOND_MS
#define FAILED_DISABLE_RETRY_MS (10 * SECOND_MS)

int64_t hold_left_ms(const struct queue *queue, const struct job *hold)
{
    int64_t left_ms = hold->expiry.steady_ms - queue_now(queue).steady_ms;
    return left_ms > 0 ? left_ms : 0;
}

bool hold_is_in_force(const struct queue *queue, const struct job *hold)
{
    return hold && hold->accepted && hold->state != JOB_CANCELLING && hold_left_ms(queue, hold);
}

bool hold_is_quiet(const struct queue *queue, const struct job *hold)
{
    return hold_is_in_force(queue, hold) && hold->state == JOB_QUIET;
}

bool holds_exist(const struct queue *queue)
{
    return queue->hold || queue->disable;
}

bool holds_are_settled(const struct queue *queue)
{
    return (!queue->hold || hold_is_quiet(queue, queue->hold)) &&
           (!queue->disable || hold_is_quiet(queue, queue->disable));
}

const struct job *hold_in_the_way(const struct queue *queue, const struct job *job, bool exclusive)
{
    const struct job *hold = queue->hold;
    if (hold_is_in_force(queue, queue->disable) && job_converges(job))
        return queue->disable;
    if (!exclusive || !hold_is_in_force(queue, hold))
        return NULL;
    /* Anyone who can read the status knows the id, so only the holder may use it. */
    return jobid_equal(&job->hold, &hold->id) && job_is_from(hold, &job->caller) ? NULL : hold;
}

struct hold_info *hold_describe(const struct queue *queue)
{
    const struct job *hold = queue->hold;
    struct hold_info *info = xcalloc(1, sizeof *info);
    *info = (struct hold_info){.job = hold->id,
                               .caller = xstrdup(hold->caller.name),
                               .reason = xstrdup(hold->reason ? hold->reason : ""),
                               .left_ms = hold_left_ms(queue, hold)};
    return info;
}

struct disable_info *hold_describe_disable(const struct queue *queue)
{
    const struct job *disable = queue->disable;
    int64_t left_ms = hold_left_ms(queue, disable);
    struct disable_info *info = xcalloc(1, sizeof *info);
    *info = (struct disable_info){.job = disable->id,
                                  .caller = xstrdup(disable->caller.name),
                                  .reason = xstrdup(disable->reason ? disable->reason : ""),
                                  .age_ms = queue_now(queue).at - disable->accepted_at,
                                  .left_ms = left_ms > REQUEST_DISABLE_MAX_MS ? 0 : left_ms};
    return info;
}

struct result hold_refusal(const struct queue *queue, const struct job *hold)
{
    if (hold->kind == JOB_DISABLE)
        return result_saying(OUTCOME_HELD, "disabled by %s: %s", hold->caller.name,
                             hold->reason ? hold->reason : "");
    struct hold_info *info = hold_describe(queue);
    /* Rounded up, so that the nodes under one hold say the same and are folded together. */
    int64_t step_ms = info->left_ms > MINUTE_MS ? MINUTE_MS : 10 * SECOND_MS;
    int64_t rounded_ms = info->left_ms + step_ms - info->left_ms % step_ms;
    struct result result = result_saying(OUTCOME_HELD, "by %s for another %s: %s", info->caller,
                                         units_span(rounded_ms).text, info->reason);
    result.hold = info;
    return result;
}

/* Takes over the result. */
static void answer_waiters(struct queue *queue, const struct job *hold, struct result result)
{
    queue->host->on_hold_answer(queue->context, hold, &result);
    result_free(&result);
}

void hold_clear_leftovers(struct queue *queue)
{
    if (holds_exist(queue))
        return;
    queue->enablings_pending++;
    queue->host->enable_agent(queue->context);
}

void hold_leftovers_cleared(struct queue *queue)
{
    queue->enablings_pending--;
    queue_wake(queue);
}

static struct job **place_of(struct queue *queue, const struct job *hold)
{
    return hold->kind == JOB_HOLD ? &queue->hold : &queue->disable;
}

void hold_install(struct queue *queue, struct job *hold)
{
    *place_of(queue, hold) = hold;
}

static void finish(struct queue *queue, struct job *hold)
{
    *place_of(queue, hold) = NULL;
    hold_clear_leftovers(queue);
    queue_end(queue, hold, hold->result);
}

void hold_end(struct queue *queue, struct job *hold, struct result result)
{
    if (hold->state == JOB_CANCELLING) {
        result_free(&result);
        return;
    }
    /* Whoever still waits for quiet must not take this end for success. */
    if (outcome_kind(result.outcome) == OUTCOME_KIND_GOOD)
        answer_waiters(
            queue, hold,
            result_saying(OUTCOME_FAILED, "%s before the node was quiet", result.message));
    if (hold->state == JOB_STARTING)
        queue_leave_run(hold);
    hold->state = JOB_CANCELLING;
    hold->result = result;
    if (!hold->run) {
        finish(queue, hold);
        return;
    }
    queue_save(queue, hold);
    queue->host->cancel(queue->context, hold->run);
    queue_wake(queue);
}

void hold_renew(struct queue *queue, struct job *hold, struct moment expiry)
{
    hold->expiry = expiry;
    queue_save(queue, hold);
}

/* The keeper goes by the record, so an expiry that is not on it does not count. */
void hold_written(struct queue *queue, struct job *hold, enum write_status status)
{
    if (status != WRITE_FAILED) {
        hold->recorded_expiry = hold->expiry;
    } else if (hold->expiry.steady_ms != hold->recorded_expiry.steady_ms) {
        hold->expiry = hold->recorded_expiry;
        answer_waiters(queue, hold, result_saying(OUTCOME_BUSY, HOLD_RENEWAL_UNRECORDED));
    }
}

void hold_became_quiet(struct queue *queue, const struct run *run)
{
    struct job *hold = queue->hold && queue->hold->run == run ? queue->hold : queue->disable;
    if (!hold_is_in_force(queue, hold) || hold->run != run || hold->state != JOB_RUNNING)
        return;
    hold->state = JOB_QUIET;
    hold->has_stood = true;
    hold->waiting_for[0] = '\0';
    queue->host->on_change(queue->context, hold);
    queue_wake(queue);
}

void hold_fail(struct queue *queue, struct job *hold, struct result failure)
{
    if (hold->kind == JOB_HOLD || !hold->has_stood) {
        hold_end(queue, hold, failure);
        return;
    }
    queue_leave_run(hold);
    hold->keeper_retry_ms = queue_now(queue).steady_ms + FAILED_DISABLE_RETRY_MS;
    queue_set_waiting(queue, hold, failure.message ? failure.message : "");
    answer_waiters(queue, hold, failure);
}

/* A keeper that leaves no failure was killed, or saw the hold expire. hold_check() knows which. */
void hold_keeper_ended(struct queue *queue, struct job *hold, const struct result *failure)
{
    hold->run = NULL;
    if (hold->state == JOB_CANCELLING) {
        finish(queue, hold);
        return;
    }
    hold->state = JOB_WAITING;
    if (failure)
        hold_fail(queue, hold, result_copy(failure));
}

void hold_restore(struct queue *queue, struct job *hold, bool released)
{
    /* Only a record that could not be closed, on a failing disk, makes a second one. */
    if (*place_of(queue, hold)) {
        if (hold->run)
            queue->host->cancel(queue->context, hold->run);
        queue_end(queue, hold,
                  result_saying(OUTCOME_INTERRUPTED, "another %s is on record", hold->action));
        return;
    }
    hold_install(queue, hold);
    hold->recorded_expiry = hold->expiry;
    hold->has_stood = true;
    if (released)
        hold_end(queue, hold, result_saying(OUTCOME_OK, "the %s was released", hold->action));
}

/* A disable's wait shows as trouble, so the moment that any new keeper takes goes unmentioned. */
static void explain_wait(struct queue *queue, struct job *hold, struct round *round)
{
    int64_t tell_at_ms = hold->kind == JOB_DISABLE ? hold->arrived_ms + TELL_AFTER_MS : 0;
    if (hold->state == JOB_QUIET || hold->waiting_for[0])
        return;
    if (round->now.steady_ms < tell_at_ms)
        round_look_again(round, tell_at_ms);
    else
        queue_set_waiting(queue, hold, "waiting for the node to be quiet");
}

void hold_check(struct queue *queue, struct job *hold, struct round *round)
{
    if (!hold || hold->state == JOB_CANCELLING)
        return;
    int64_t left_ms = hold_left_ms(queue, hold);
    if (hold->kind == JOB_HOLD &&
        queue->host->standing(queue->context, &hold->caller) == STANDING_REVOKED) {
        hold_end(queue, hold, turn_revocation(OUTCOME_CANCELLED));
    } else if (!left_ms) {
        hold_end(queue, hold, result_saying(OUTCOME_OK, "the %s expired", hold->action));
    } else {
        /* A disable's end may be further off than a timer can count. */
        round_look_again(round, left_ms > REQUEST_SPAN_MAX_MS
                                    ? round->now.steady_ms + REQUEST_SPAN_MAX_MS
                                    : hold->expiry.steady_ms);
        explain_wait(queue, hold, round);
    }
}

/* A keeper without the engine's lock would call the node quiet, and keep nothing out. */
static bool lock_may_be_left_out(const struct policy *policy)
{
    const struct action *run = policy_action(policy, ACTION_RUN);
    return policy->incomplete && !(run && run->lock_file);
}

void hold_start_keeper(struct queue *queue, struct job *hold, struct round *round)
{
    /* After our own run, since the two keepers would otherwise race for the same lock. */
    if (!hold_is_in_force(queue, hold) || hold->state != JOB_WAITING ||
        queue_has_exclusive_run(queue) || queue->enablings_pending ||
        lock_may_be_left_out(queue->policy))
        return;
    if (round->now.steady_ms < hold->keeper_retry_ms) {
        round_look_again(round, hold->keeper_retry_ms);
        return;
    }
    hold->keeper_retry_ms = round->now.steady_ms + KEEPER_RETRY_MS;
    queue_begin_run(queue, hold, NULL);
}
