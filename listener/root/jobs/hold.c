#include "listener/root/jobs/hold.h"

#include <string.h>

#include "common/base/units.h"
#include "listener/root/jobs/turn.h"

#define KEEPER_RETRY_MS 100

int64_t hold_left_ms(const struct queue *queue)
{
    int64_t left_ms = queue->hold->expiry.steady_ms - queue_now(queue).steady_ms;
    return left_ms > 0 ? left_ms : 0;
}

bool hold_is_in_force(const struct queue *queue)
{
    const struct job *hold = queue->hold;
    return hold && hold->accepted && hold->state != JOB_CANCELLING && hold_left_ms(queue);
}

bool hold_is_quiet(const struct queue *queue)
{
    return hold_is_in_force(queue) && queue->hold->state == JOB_QUIET;
}

/* Anyone who can read the status knows the id, so only the holder may use it. */
bool hold_keeps_out(const struct queue *queue, const struct job *job)
{
    return hold_is_in_force(queue) &&
           !(jobid_equal(&job->hold, &queue->hold->id) && job_is_from(queue->hold, &job->caller));
}

struct hold_info *hold_describe(const struct queue *queue)
{
    const struct job *hold = queue->hold;
    struct hold_info *info = xcalloc(1, sizeof *info);
    *info = (struct hold_info){.job = hold->id,
                               .caller = xstrdup(hold->caller.name),
                               .reason = xstrdup(hold->reason ? hold->reason : ""),
                               .left_ms = hold_left_ms(queue)};
    return info;
}

struct result hold_refusal(const struct queue *queue)
{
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
static void answer_waiters(struct queue *queue, struct result result)
{
    queue->host->on_hold_answer(queue->context, queue->hold, &result);
    result_free(&result);
}

void hold_clear_leftovers(struct queue *queue)
{
    if (queue->hold)
        return;
    queue->clearings_pending++;
    queue->host->enable_agent(queue->context);
}

void hold_leftovers_cleared(struct queue *queue)
{
    queue->clearings_pending--;
    queue_wake(queue);
}

static void finish(struct queue *queue)
{
    struct job *hold = queue->hold;
    queue->hold = NULL;
    queue->hold_retry_ms = 0;
    hold_clear_leftovers(queue);
    queue_end(queue, hold, hold->result);
}

void hold_end(struct queue *queue, struct result result)
{
    struct job *hold = queue->hold;
    if (hold->state == JOB_CANCELLING) {
        result_free(&result);
        return;
    }
    /* Whoever still waits for quiet must not take this end for success. */
    if (outcome_kind(result.outcome) == OUTCOME_KIND_GOOD)
        answer_waiters(
            queue, result_saying(OUTCOME_FAILED, "%s before the node was quiet", result.message));
    if (hold->state == JOB_STARTING)
        queue_leave_run(hold);
    hold->state = JOB_CANCELLING;
    hold->result = result;
    if (!hold->run) {
        finish(queue);
        return;
    }
    queue_save(queue, hold);
    queue->host->cancel(queue->context, hold->run);
    queue_wake(queue);
}

void hold_renew(struct queue *queue, struct moment expiry)
{
    queue->hold->expiry = expiry;
    queue_save(queue, queue->hold);
}

/* The keeper goes by the record, so an expiry that is not on it does not count. */
void hold_written(struct queue *queue, enum write_status status)
{
    struct job *hold = queue->hold;
    if (status != WRITE_FAILED) {
        hold->recorded_expiry = hold->expiry;
    } else if (hold->expiry.steady_ms != hold->recorded_expiry.steady_ms) {
        hold->expiry = hold->recorded_expiry;
        answer_waiters(queue,
                       result_saying(OUTCOME_BUSY, "there is no room to record the renewal"));
    }
}

void hold_became_quiet(struct queue *queue, const struct run *run)
{
    struct job *hold = queue->hold;
    if (!hold_is_in_force(queue) || hold->run != run || hold->state != JOB_RUNNING)
        return;
    hold->state = JOB_QUIET;
    queue_set_waiting(queue, hold, "");
    queue_wake(queue);
}

/* A keeper that leaves no failure was killed, or saw the hold expire. hold_check() knows which. */
void hold_keeper_ended(struct queue *queue, const struct result *failure)
{
    struct job *hold = queue->hold;
    hold->run = NULL;
    if (hold->state == JOB_CANCELLING) {
        finish(queue);
        return;
    }
    hold->state = JOB_WAITING;
    if (failure)
        hold_end(queue, result_copy(failure));
}

void hold_restore(struct queue *queue, struct job *job, bool released)
{
    /* Only a record that could not be closed, on a failing disk, makes a second one. */
    if (queue->hold) {
        if (job->run)
            queue->host->cancel(queue->context, job->run);
        queue_end(queue, job, result_saying(OUTCOME_INTERRUPTED, "another hold is on record"));
        return;
    }
    queue->hold = job;
    job->recorded_expiry = job->expiry;
    if (released)
        hold_end(queue, result_saying(OUTCOME_OK, "the hold was released"));
}

void hold_check(struct queue *queue, struct round *round)
{
    struct job *hold = queue->hold;
    if (!hold || hold->state == JOB_CANCELLING)
        return;
    if (queue->host->standing(queue->context, &hold->caller) == STANDING_REVOKED) {
        hold_end(queue, turn_revocation(OUTCOME_CANCELLED));
    } else if (!hold_left_ms(queue)) {
        hold_end(queue, result_saying(OUTCOME_OK, "the hold expired"));
    } else {
        round_look_again(round, hold->expiry.steady_ms);
        if (hold->state != JOB_QUIET)
            queue_set_waiting(queue, hold, "waiting for the node to be quiet");
    }
}

/* A keeper without the engine's lock would call the node quiet, and keep nothing out. */
static bool lock_may_be_left_out(const struct policy *policy)
{
    const struct action *run = policy_action(policy, ACTION_RUN);
    return policy->incomplete && !(run && run->lock_file);
}

void hold_start_keeper(struct queue *queue, struct round *round)
{
    /* After our own run, since the two keepers would otherwise race for the same lock. */
    if (!hold_is_in_force(queue) || queue->hold->state != JOB_WAITING ||
        queue_has_exclusive_run(queue) || queue->clearings_pending ||
        lock_may_be_left_out(queue->policy))
        return;
    if (round->now.steady_ms < queue->hold_retry_ms) {
        round_look_again(round, queue->hold_retry_ms);
        return;
    }
    queue->hold_retry_ms = round->now.steady_ms + KEEPER_RETRY_MS;
    queue_begin_run(queue, queue->hold, NULL);
}
