#include "listener/root/jobs/queue.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "listener/root/jobs/hold.h"
#include "listener/root/jobs/turn.h"

#define LAUNCH_RETRY_MS 200
/* A caller may send a request and hang up. One who hung up on a node this slow has given up. */
#define PROMPT_ACCEPTANCE_MS SECOND_MS
/* By then the tool has given up too, though a dead network may not have said so. */
#define ACCEPTANCE_MAX_MS (20 * SECOND_MS)

void queue_init(struct queue *queue, const struct queue_host *host, void *context,
                const char *places)
{
    *queue = (struct queue){.host = host, .context = context, .places = places};
    TAILQ_INIT(&queue->jobs);
    TAILQ_INIT(&queue->runs);
}

struct moment queue_now(const struct queue *queue)
{
    return queue->host->now(queue->context);
}

void queue_wake(struct queue *queue)
{
    queue->is_awake = true;
    queue->host->advance_at(queue->context, queue_now(queue).steady_ms);
}

void queue_set_policy(struct queue *queue, const struct policy *policy)
{
    queue->policy = policy;
    queue->policy_edition++;
    queue_wake(queue);
}

static void drop_run(struct queue *queue, struct run *run)
{
    TAILQ_REMOVE(&queue->runs, run, link);
    queue->host->discard(queue->context, run);
    free(run->action);
    free(run);
}

void queue_free(struct queue *queue)
{
    for (struct job *job = TAILQ_FIRST(&queue->jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        job_free(job);
    }
    for (struct run *run = TAILQ_FIRST(&queue->runs), *next; run; run = next) {
        next = TAILQ_NEXT(run, link);
        drop_run(queue, run);
    }
}

struct job *queue_find(const struct queue *queue, const struct jobid *id)
{
    struct job *job;
    TAILQ_FOREACH (job, &queue->jobs, link)
        if (jobid_equal(&job->id, id))
            break;
    return job;
}

size_t queue_waiting_count(const struct queue *queue)
{
    size_t count = 0;
    const struct job *job;
    TAILQ_FOREACH (job, &queue->jobs, link)
        count += job_is_waiting(job);
    return count;
}

bool queue_is_empty(const struct queue *queue)
{
    return TAILQ_EMPTY(&queue->jobs) && TAILQ_EMPTY(&queue->runs) && !queue->enablings_pending;
}

bool queue_has_exclusive_run(const struct queue *queue)
{
    const struct run *run;
    TAILQ_FOREACH (run, &queue->runs, link)
        if (run->exclusive)
            return true;
    return false;
}

void queue_expect_write(struct job *job)
{
    job->writes_pending++;
}

void queue_save(struct queue *queue, struct job *job)
{
    queue_expect_write(job);
    queue->host->save(queue->context, job);
}

void queue_set_waiting(struct queue *queue, struct job *job, const char *waiting_for)
{
    if (strcmp(job->waiting_for, waiting_for) == 0)
        return;
    snprintf(job->waiting_for, sizeof job->waiting_for, "%s", waiting_for);
    queue->host->on_change(queue->context, job);
}

void queue_leave_run(struct job *job)
{
    job->state = JOB_WAITING;
    job->run = NULL;
    job->run_id = (struct runid){0};
}

void queue_end(struct queue *queue, struct job *job, struct result result)
{
    if (job->state == JOB_STARTING)
        queue_leave_run(job);
    bool ran = job->run;
    job->state = JOB_ENDING;
    job->run = NULL;
    job->result = result;
    job->waiting_for[0] = '\0';
    queue->host->on_ending(queue->context, job, ran);
    queue_save(queue, job);
    queue_wake(queue);
}

static void consider(struct queue *queue, struct job *job, struct round *round);

void queue_add(struct queue *queue, struct job *job)
{
    job->accepted_at = queue_now(queue).at;
    job->judged_under = queue->policy_edition;
    TAILQ_INSERT_TAIL(&queue->jobs, job, link);
    if (job_keeps_runs_out(job))
        hold_install(queue, job);
    if (job->kind != JOB_ACTION) {
        job->state = job_keeps_runs_out(job) ? JOB_WAITING : JOB_ENDING;
        queue_save(queue, job);
    }
    if (queue->is_awake || job->kind != JOB_ACTION) {
        queue_advance(queue);
        return;
    }
    /* For the others, nothing has changed. */
    struct round round = {.now = queue_now(queue)};
    consider(queue, job, &round);
    if (round.next_ms)
        queue->host->advance_at(queue->context, round.next_ms);
}

static struct run *add_run(struct queue *queue, const struct runid *id, const char *action)
{
    struct run *run = xcalloc(1, sizeof *run);
    *run = (struct run){
        .id = *id, .action = xstrdup_or_null(action), .started_at = queue_now(queue).at};
    TAILQ_INSERT_TAIL(&queue->runs, run, link);
    return run;
}

struct run *queue_adopt_run(struct queue *queue, const struct runid *id, const char *action)
{
    struct run *run = add_run(queue, id, action);
    run->state = RUN_LIVE;
    return run;
}

static void insert_in_order(struct queue *queue, struct job *job)
{
    struct job *earlier = TAILQ_LAST(&queue->jobs, job_list);
    while (earlier && earlier->accepted_at > job->accepted_at)
        earlier = TAILQ_PREV(earlier, job_list, link);
    if (earlier)
        TAILQ_INSERT_AFTER(&queue->jobs, earlier, job, link);
    else
        TAILQ_INSERT_HEAD(&queue->jobs, job, link);
}

void queue_restore(struct queue *queue, struct job *job, struct run *run)
{
    insert_in_order(queue, job);
    job->accepted = true;
    job->run = run;
    if (job_has_ended(job)) {
        job->state = JOB_ENDING; /* its record is still among the open ones */
        queue_save(queue, job);
        return;
    }
    bool cancelled = job->state == JOB_CANCELLING;
    job->state = JOB_RUNNING;
    if (!run)
        queue_leave_run(job);
    if (job_keeps_runs_out(job)) {
        hold_restore(queue, job, cancelled);
    } else if (job->kind == JOB_TOMBSTONE || (cancelled && !run)) {
        queue_end(queue, job,
                  (struct result){.outcome = cancelled ? OUTCOME_CANCELLED : OUTCOME_SKIPPED});
    } else if (cancelled) {
        job->state = JOB_CANCELLING;
        queue->host->cancel(queue->context, run);
    }
    queue_wake(queue);
}

static bool has_other_claim(const struct queue *queue, const struct job *job)
{
    const struct job *other;
    TAILQ_FOREACH (other, &queue->jobs, link)
        if (other != job && other->run == job->run && other->state == JOB_RUNNING)
            return true;
    return false;
}

void queue_cancel(struct queue *queue, struct job *job, const char *by)
{
    if (job->state == JOB_RUNNING && !has_other_claim(queue, job)) {
        job->state = JOB_CANCELLING;
        queue_save(queue, job);
        queue->host->cancel(queue->context, job->run);
    } else if (job->state != JOB_CANCELLING && !job_has_ended(job)) {
        queue_end(queue, job,
                  result_saying(OUTCOME_CANCELLED, "by %s; %s", by,
                                job->state == JOB_RUNNING ? "the run goes on for other jobs"
                                                          : "it had not started"));
    }
}

/* The job's record names the run before the run exists, so no crash can start it twice. */
static void join(struct queue *queue, struct job *job, struct run *run)
{
    job->state = JOB_STARTING;
    job->run = run;
    job->run_id = run->id;
    job->run_before_reboot = false;
    queue_save(queue, job);
}

void queue_begin_run(struct queue *queue, struct job *job, const struct action *action)
{
    struct runid id = runid_new(&job->id);
    struct run *run = add_run(queue, &id, action ? action->name : NULL);
    run->exclusive = action && action->exclusive;
    queue->host->prepare(queue->context, run);
    join(queue, job, run);
    if (!action || !action->share)
        return;
    struct job *other;
    TAILQ_FOREACH (other, &queue->jobs, link)
        if (job_is_waiting(other) && turn_may_share(queue, other, job, action))
            join(queue, other, run);
}

static void give_up(struct queue *queue, struct job *job, struct result result)
{
    if (job_keeps_runs_out(job))
        hold_fail(queue, job, result);
    else
        queue_end(queue, job, result);
}

static struct result no_room_for_run(const struct job *job)
{
    return result_saying(OUTCOME_BUSY, job_keeps_runs_out(job)
                                           ? "there is no room to record the hold's keeper"
                                           : "there is no room to record its run");
}

static void finish(struct queue *queue, struct job *job, bool recorded)
{
    if (job->kind == JOB_TOMBSTONE && !recorded)
        result_set(&job->result, OUTCOME_UNKNOWN, "there is no room to settle the job");
    job->accepted = job->accepted || recorded;
    job->state = JOB_ENDED;
    TAILQ_REMOVE(&queue->jobs, job, link);
    queue->host->on_ended(queue->context, job);
    job_free(job);
}

static void consider_accepting(struct queue *queue, struct job *job, enum write_status status)
{
    int64_t took_ms = queue_now(queue).steady_ms - job->arrived_ms;
    if (status == WRITE_FAILED)
        give_up(queue, job,
                result_saying(OUTCOME_BUSY, "there is no room to record the %s in %s",
                              job_keeps_runs_out(job) ? job->action : "job", queue->places));
    else if (took_ms >= ACCEPTANCE_MAX_MS)
        give_up(queue, job, result_saying(OUTCOME_BUSY, "the node took too long to accept it"));
    else if (took_ms >= PROMPT_ACCEPTANCE_MS && !queue->host->is_awaited(queue->context, job))
        give_up(queue, job,
                result_saying(OUTCOME_SKIPPED, "its caller left before the node could accept it"));
    else
        job->accepted = true;
}

void queue_written(struct queue *queue, struct job *job, enum write_status status)
{
    if (status > job->worst_write)
        job->worst_write = status;
    if (--job->writes_pending || job->state == JOB_NEW)
        return;
    status = job->worst_write;
    job->worst_write = WRITE_DONE;
    if (!job_is_waiting(job))
        queue_wake(queue);
    if (job->state == JOB_ENDING) {
        finish(queue, job, status == WRITE_DONE);
        return;
    }
    if (!job->accepted)
        consider_accepting(queue, job, status);
    if (job == queue->hold || job == queue->disable)
        hold_written(queue, job, status);
    if (job->state == JOB_STARTING && status == WRITE_FAILED)
        give_up(queue, job, no_room_for_run(job));
    else if (job->state == JOB_STARTING && status == WRITE_STALLED)
        queue_leave_run(job);
    queue->host->on_change(queue->context, job);
}

void queue_prepared(struct queue *queue, struct run *run, bool recorded)
{
    run->state = RUN_PREPARED;
    struct job *job;
    TAILQ_FOREACH (job, &queue->jobs, link) {
        if (job->run != run || recorded)
            continue;
        give_up(queue, job,
                job->accepted
                    ? no_room_for_run(job)
                    : result_saying(OUTCOME_BUSY, "there is no room to record the job in %s",
                                    queue->places));
    }
    queue_wake(queue);
}

static void keep_waiting(struct queue *queue, struct job *job, struct round *round)
{
    struct turn turn = turn_after_false_start(queue, job, round);
    if (turn.kind == TURN_REFUSED)
        queue_end(queue, job, turn.refusal);
    else
        queue_set_waiting(queue, job, turn.waiting_for);
}

void queue_run_ended(struct queue *queue, struct run *run, const struct result *result)
{
    struct job *job;
    TAILQ_FOREACH (job, &queue->jobs, link) {
        if (job->run != run)
            continue;
        bool cancelled = job->state == JOB_CANCELLING;
        if (job_keeps_runs_out(job)) {
            hold_keeper_ended(queue, job, result);
        } else if (result) {
            queue_end(queue, job, result_copy(result));
        } else {
            queue_leave_run(job);
            if (cancelled)
                queue_end(queue, job, (struct result){.outcome = OUTCOME_CANCELLED});
            else
                keep_waiting(queue, job, &(struct round){.now = queue_now(queue)});
        }
    }
    drop_run(queue, run);
    queue_wake(queue);
}

/* The first job that still wants a prepared run. `ready` says whether all have it on record. */
static struct job *review_jobs(struct queue *queue, const struct run *run, bool *ready)
{
    struct job *first = NULL;
    struct job *job;
    *ready = true;
    TAILQ_FOREACH (job, &queue->jobs, link) {
        if (job->run != run)
            continue;
        if (job->kind == JOB_ACTION && !turn_still_stands(queue, job)) {
            queue_leave_run(job);
            continue;
        }
        first = first ? first : job;
        *ready = *ready && !job->writes_pending;
    }
    return first;
}

static void launch(struct queue *queue, struct run *run, struct round *round)
{
    bool ready;
    struct job *job = review_jobs(queue, run, &ready);
    if (!job)
        drop_run(queue, run);
    if (!job || !ready)
        return;
    if (queue->host->launch(queue->context, run, job, run->exclusive && holds_exist(queue)))
        run->state = RUN_LIVE;
    else
        round_look_again(round, round->now.steady_ms + LAUNCH_RETRY_MS);
    for (; job; job = TAILQ_NEXT(job, link)) {
        if (job->run != run)
            continue;
        if (run->state == RUN_LIVE)
            job->state = JOB_RUNNING;
        if (job_keeps_runs_out(job))
            continue;
        if (run->state == RUN_LIVE) {
            job->waiting_for[0] = '\0';
            queue->host->on_change(queue->context, job);
            continue;
        }
        keep_waiting(queue, job, round);
    }
}

static void consider(struct queue *queue, struct job *job, struct round *round)
{
    struct turn turn = turn_of(queue, job, round);
    if (turn.kind == TURN_REFUSED) {
        queue_end(queue, job, turn.refusal);
    } else if (turn.kind == TURN_NOW) {
        queue_begin_run(queue, job, policy_action(queue->policy, job->action));
    } else if (turn.kind == TURN_LATER) {
        if (job->state == JOB_NEW) {
            job->state = JOB_WAITING;
            queue_save(queue, job);
        }
        queue_set_waiting(queue, job, turn.waiting_for);
    }
}

void queue_advance(struct queue *queue)
{
    struct round round = {.now = queue_now(queue)};
    queue->is_awake = false;
    hold_check(queue, queue->hold, &round);
    hold_check(queue, queue->disable, &round);
    for (struct run *run = TAILQ_FIRST(&queue->runs), *next; run; run = next) {
        next = TAILQ_NEXT(run, link);
        if (run->state == RUN_PREPARED)
            launch(queue, run, &round);
    }
    hold_start_keeper(queue, queue->hold, &round);
    hold_start_keeper(queue, queue->disable, &round);
    struct job *job;
    TAILQ_FOREACH (job, &queue->jobs, link)
        if (job_is_waiting(job))
            consider(queue, job, &round);
    if (round.next_ms)
        queue->host->advance_at(queue->context, round.next_ms);
}
