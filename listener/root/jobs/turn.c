#include "listener/root/jobs/turn.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/units.h"
#include "listener/root/jobs/hold.h"

#define LOCK_STEP_MS 200
#define PATIENCE_MIN_MS (30 * SECOND_MS)
#define WAITING_JOBS_MAX 1000 /* for each action, however many runs they share */

void round_look_again(struct round *round, int64_t steady_ms)
{
    if (!round->next_ms || steady_ms < round->next_ms)
        round->next_ms = steady_ms;
}

PRINTF_LIKE(1, 2) static struct turn wait_for(const char *format, ...)
{
    struct turn turn = {TURN_LATER, .waiting_for = "waiting for "};
    size_t used = strlen(turn.waiting_for);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(turn.waiting_for + used, sizeof turn.waiting_for - used, format, arguments);
    va_end(arguments);
    return turn;
}

static struct turn refuse(struct result refusal)
{
    return (struct turn){TURN_REFUSED, .refusal = refusal};
}

/* `since_ms` is set at the first call. */
static bool has_patience(int64_t *since_ms, int64_t patience_ms, struct round *round)
{
    if (!*since_ms)
        *since_ms = round->now.steady_ms;
    round_look_again(round, *since_ms + patience_ms);
    return round->now.steady_ms < *since_ms + patience_ms;
}

/* For what is in others' hands, and so could last for ever. */
static struct turn wait_a_while_for(const char *what, int64_t *since_ms, int64_t patience_ms,
                                    struct round *round)
{
    if (has_patience(since_ms, patience_ms, round))
        return wait_for("%s", what);
    return refuse(result_saying(OUTCOME_BUSY, "gave up after waiting %s for %s",
                                units_span(patience_ms).text, what));
}

/* A short max_wait is meant for others' locks, and not for the node's own passing troubles. */
static int64_t patience_with_node(const struct action *action)
{
    return action && action->max_wait_ms > PATIENCE_MIN_MS ? action->max_wait_ms : PATIENCE_MIN_MS;
}

static bool has_expired(const struct job *job, struct moment now)
{
    return job->caller.expires_at && now.at > job->caller.expires_at;
}

static enum standing standing_of(const struct queue *queue, const struct job *job)
{
    return queue->host->standing(queue->context, &job->caller);
}

struct result turn_revocation(enum outcome outcome)
{
    return result_saying(outcome, "its caller's certificate has been revoked");
}

static int64_t count_runs(const struct queue *queue, const struct action *action)
{
    int64_t count = 0;
    const struct run *run;
    TAILQ_FOREACH (run, &queue->runs, link)
        count += run->action && strcmp(run->action, action->name) == 0;
    return count;
}

static int64_t rest_left_ms(const struct queue *queue, const struct action *action,
                            struct moment now)
{
    if (!action->min_interval_ms)
        return 0;
    const struct run *run;
    TAILQ_FOREACH (run, &queue->runs, link)
        if (run->state != RUN_LIVE && run->action && strcmp(run->action, action->name) == 0)
            return action->min_interval_ms;
    int64_t rested_ms = now.at - queue->host->last_start_at(queue->context, action->name);
    return rested_ms < 0 ? 0 : action->min_interval_ms - rested_ms; /* the clock was set back */
}

static struct obstacle obstacle_for(const struct queue *queue, const struct action *action)
{
    return queue->host->obstacle(queue->context, action, action->exclusive && holds_exist(queue));
}

static struct turn refuse_disabled(struct obstacle obstacle)
{
    return refuse(result_saying(OUTCOME_HELD, "Puppet is disabled: %s", obstacle.text));
}

/* The ACL and the action may have changed while it waited. */
static struct turn ask_policy_again(const struct queue *queue, struct job *job)
{
    if (job->judged_under == queue->policy_edition)
        return (struct turn){.kind = TURN_NOW};
    struct ruling ruling = policy_judge(queue->policy, &job->caller, job->action, &job->params);
    policy_judge_extras(queue->policy, &job->caller, job->diff, job->enforce, &ruling);
    if (ruling.outcome != OUTCOME_OK) {
        free(job->rule);
        job->rule = xstrdup(ruling.verdict.rule[0] ? ruling.verdict.rule : "default");
        return refuse(
            result_saying(ruling.outcome, "when its turn came: %s", ruling.verdict.why.text));
    }
    strmap_free(&job->values);
    job->values = ruling.values;
    job->judged_under = queue->policy_edition;
    return (struct turn){.kind = TURN_NOW};
}

/* For a job with nothing else in its way: whether it still has the right to start. */
static struct turn check_rights(const struct queue *queue, struct job *job,
                                const struct action *action, struct round *round)
{
    int64_t *since_ms = &job->in_doubt_since_ms;
    if (has_expired(job, round->now)) { /* unless it is the clock that is wrong */
        round_look_again(round, round->now.steady_ms + SECOND_MS);
        if (has_patience(since_ms, patience_with_node(action), round))
            return wait_for("the clock, by which its caller's certificate has expired");
        return refuse(result_saying(OUTCOME_DENIED, "its caller's certificate has expired"));
    }
    if (standing_of(queue, job) != STANDING_GOOD)
        return wait_a_while_for("a CRL to check its caller against", since_ms,
                                patience_with_node(action), round);
    if (!queue->policy->acl && !job->caller.local)
        return wait_a_while_for("the ACL to be mended", since_ms, action->max_wait_ms, round);
    *since_ms = 0;
    if (!queue->host->can_record_start(queue->context, job))
        return wait_for("state_dir, which has stalled with the job's record on it");
    return ask_policy_again(queue, job);
}

static struct turn check_own_runs(const struct queue *queue, struct job *job,
                                  const struct action *action, struct round *round)
{
    if (action->exclusive && queue_has_exclusive_run(queue)) {
        job->blocked_since_ms = 0;
        return wait_for("the run under way");
    }
    if (action->exclusive && !holds_are_settled(queue))
        return wait_for("the hold to settle");
    if (count_runs(queue, action) >= action->concurrency)
        return wait_for("a free slot");
    int64_t rest_ms = rest_left_ms(queue, action, round->now);
    if (rest_ms <= 0)
        return (struct turn){.kind = TURN_NOW};
    round_look_again(round, round->now.steady_ms + rest_ms);
    return wait_for("its min_interval of %s", units_span(action->min_interval_ms).text);
}

static struct turn turn_of_due(const struct queue *queue, struct job *job,
                               const struct action *action, struct round *round)
{
    /* Nobody is there to try a scheduled job again, so it outlasts a short hold by itself. */
    const struct job *hold = hold_in_the_way(queue, job, action->exclusive);
    if (hold)
        return hold->kind == JOB_HOLD && job->due.at &&
                       has_patience(&job->blocked_since_ms, action->max_wait_ms, round)
                   ? wait_for("the hold to end")
                   : refuse(hold_refusal(queue, hold));
    struct obstacle obstacle = obstacle_for(queue, action);
    if (obstacle.kind == OBSTACLE_DISABLED)
        return refuse_disabled(obstacle);
    if (obstacle.kind == OBSTACLE_UNKNOWN || (action->exclusive && round->exclusive_unsure)) {
        round->exclusive_unsure = round->exclusive_unsure || action->exclusive;
        return (struct turn){.kind = TURN_UNSURE};
    }
    struct turn turn = check_own_runs(queue, job, action, round);
    if (turn.kind != TURN_NOW)
        return turn;
    if (obstacle.kind == OBSTACLE_BROKEN)
        return refuse(result_saying(OUTCOME_BUSY, "%s", obstacle.text));
    if (obstacle.kind == OBSTACLE_NONE)
        return check_rights(queue, job, action, round);
    round_look_again(round, round->now.steady_ms + LOCK_STEP_MS);
    return wait_a_while_for(obstacle.text, &job->blocked_since_ms, action->max_wait_ms, round);
}

struct turn turn_of(const struct queue *queue, struct job *job, struct round *round)
{
    if (standing_of(queue, job) == STANDING_REVOKED)
        return refuse(turn_revocation(OUTCOME_DENIED));
    if (job->due.steady_ms > round->now.steady_ms) {
        round_look_again(round, job->due.steady_ms);
        return wait_for("its time");
    }
    const struct action *action = policy_action(queue->policy, job->action);
    if (queue->policy->incomplete && (!action || action->exclusive))
        return wait_for("a file in actions.d to be mended");
    if (!action)
        return refuse(
            result_saying(OUTCOME_INVALID, "this node no longer has \"%s\"", job->action));
    return turn_of_due(queue, job, action, round);
}

/* Jobs that can share a run take one place between them. */
static bool is_full(const struct queue *queue, const struct job *job, const struct action *action)
{
    const struct job *places[WAITING_JOBS_MAX];
    size_t place_count = 0;
    size_t waiting = 0;
    bool has_place = false;
    const struct job *other;
    TAILQ_FOREACH (other, &queue->jobs, link) {
        if (!job_is_waiting(other) || strcmp(other->action, job->action) != 0)
            continue;
        if (++waiting >= WAITING_JOBS_MAX)
            return true;
        has_place = has_place || (action->share && job_same_work(other, job));
    }
    if (has_place || waiting < (size_t)action->queue)
        return false;
    TAILQ_FOREACH (other, &queue->jobs, link) {
        bool needs_place = job_is_waiting(other) && strcmp(other->action, job->action) == 0;
        for (size_t i = 0; needs_place && action->share && i < place_count; i++)
            needs_place = !job_same_work(other, places[i]);
        if (needs_place)
            places[place_count++] = other;
    }
    return place_count >= (size_t)action->queue;
}

struct turn turn_of_newcomer(const struct queue *queue, struct job *job, int64_t delay_ms,
                             bool dry_run)
{
    const struct action *action = policy_action(queue->policy, job->action);
    struct round round = {.now = queue_now(queue)};
    job->judged_under = queue->policy_edition;
    struct turn turn = turn_of(queue, job, &round);
    if (turn.kind == TURN_LATER && is_full(queue, job, action))
        return refuse(result_saying(OUTCOME_BUSY, "the queue for \"%s\" is full", action->name));
    if (turn.kind != TURN_LATER || !dry_run)
        return turn;
    const struct job *hold = hold_in_the_way(queue, job, action->exclusive);
    if (hold && hold_left_ms(queue, hold) > delay_ms)
        return refuse(hold_refusal(queue, hold));
    struct obstacle obstacle = obstacle_for(queue, action);
    if (obstacle.kind == OBSTACLE_UNKNOWN)
        return (struct turn){.kind = TURN_UNSURE};
    return obstacle.kind == OBSTACLE_DISABLED ? refuse_disabled(obstacle) : turn;
}

bool turn_may_share(const struct queue *queue, struct job *job, const struct job *first,
                    const struct action *action)
{
    struct round round = {.now = queue_now(queue)};
    if (job->due.steady_ms > round.now.steady_ms || !job_same_work(job, first) ||
        hold_in_the_way(queue, job, action->exclusive))
        return false;
    struct turn turn = check_rights(queue, job, action, &round);
    result_free(&turn.refusal); /* it gets that again at its own turn */
    return turn.kind == TURN_NOW && job_same_work(job, first);
}

bool turn_still_stands(const struct queue *queue, const struct job *job)
{
    if (job->judged_under != queue->policy_edition || standing_of(queue, job) != STANDING_GOOD)
        return false;
    return !hold_in_the_way(queue, job, job->run->exclusive) &&
           (!job->run->exclusive || holds_are_settled(queue));
}

struct turn turn_after_false_start(const struct queue *queue, struct job *job, struct round *round)
{
    return wait_a_while_for("a free process, descriptor or lock", &job->false_starts_since_ms,
                            patience_with_node(policy_action(queue->policy, job->action)), round);
}
