#include "listener/root/serve/queue.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/protocol/wire.h"
#include "listener/root/serve/audit.h"
#include "listener/root/serve/chores.h"
#include "listener/root/serve/follow.h"
#include "listener/root/serve/hold.h"
#include "listener/root/serve/ledger.h"
#include "listener/root/serve/result.h"
#include "listener/root/serve/run.h"
#include "listener/root/serve/turn.h"
#include "listener/root/serve/warden.h"
#include "listener/root/system/log.h"

#define WAITING_JOBS_MAX 1000 /* for each action, however many runs they share */

static struct job_list jobs = TAILQ_HEAD_INITIALIZER(jobs);
static struct event *timer;

const struct job_list *queue_jobs(void)
{
    return &jobs;
}

struct job *queue_find(const struct jobid *id)
{
    struct job *job = hold_job();
    if (job && jobid_equal(&job->id, id))
        return job;
    TAILQ_FOREACH (job, &jobs, link)
        if (jobid_equal(&job->id, id))
            break;
    return job;
}

bool queue_is_empty(void)
{
    return TAILQ_EMPTY(&jobs) && TAILQ_EMPTY(run_all()) && !hold_job();
}

size_t queue_waiting_count(void)
{
    size_t count = 0;
    const struct job *job;
    TAILQ_FOREACH (job, &jobs, link)
        count += !job->run;
    return count;
}

bool queue_exclusive_is_running(void)
{
    const struct run *run;
    TAILQ_FOREACH (run, run_all(), link)
        if (run->exclusive)
            return true;
    return false;
}

void queue_list_runs(struct strlist *ids)
{
    const struct run *run;
    TAILQ_FOREACH (run, run_all(), link)
        strlist_add(ids, run->id.text);
    follow_list_runs(ids);
}

void queue_record_end(struct job *job, json_t *result, bool sync)
{
    audit_result(job, result);
    /* Unrecorded, the job stays among the open ones, and its run's record gives the result. */
    if (job_note(job, result, sync))
        job_shelve(job);
    job->waiting_for[0] = '\0';
    chores_charge(1);
    follow_update(job);
    warden_stir();
}

/* Takes over the result, which other jobs may share. */
static json_t *with_warning(json_t *result)
{
    const char *message = wire_text(result, "message");
    char *warning =
        xasprintf("%s%s%s is read-only, so the job may yet start after a reboot",
                  message ? message : "", message ? "; " : "", store_directory(PLACE_DURABLE));
    json_t *copy = json_copy(result);
    wire_set_text(copy, "message", warning);
    free(warning);
    json_decref(result);
    return copy;
}

/* A job that ends without a run must stay ended, or it would start after a power cut. */
void queue_end(struct job *job, json_t *result)
{
    if (!job->run && outcome_kind(result_outcome(result)) == OUTCOME_KIND_NOT_RUN)
        ledger_count_refusal(result_outcome(result));
    if (!job->run && job_is_frozen(job))
        result = with_warning(result);
    TAILQ_REMOVE(&jobs, job, link);
    queue_record_end(job, result, !job->run);
    job_free(job);
}

static struct job *first_of(const struct run *run)
{
    struct job *job;
    TAILQ_FOREACH (job, &jobs, link)
        if (job->run == run)
            break;
    return job;
}

static void on_growth(struct run *run)
{
    const struct job *job;
    TAILQ_FOREACH (job, &jobs, link)
        if (job->run == run)
            follow_update(job);
}

static void on_end(struct run *run, json_t *result)
{
    struct job *job = first_of(run);
    if (job && !result)
        result = result_line(OUTCOME_INTERRUPTED,
                             strcmp(job->run_boot_id, store_boot_id()) != 0
                                 ? "the node rebooted during the run"
                                 : "its keeper died during the run, or had no room for the result");
    if (job)
        ledger_count_run(job, result);
    for (; job; job = first_of(run))
        queue_end(job, json_incref(result));
    json_decref(result);
    queue_advance();
}

static const struct run_handler run_handler = {.on_growth = on_growth, .on_end = on_end};

/* The ACL and the action may have changed while it waited. NULL if the job may go ahead. */
static json_t *ask_again(struct job *job)
{
    struct admission admission =
        policy_admit(warden_policy(), &job->caller, job->action, job->params);
    if (admission.outcome == OUTCOME_OK) {
        json_object_set_new(job->header, "values", admission.values);
        job->values = admission.values;
        return NULL;
    }
    json_t *result =
        result_line(admission.outcome, "when its turn came: %s", admission.verdict.why.text);
    wire_set_text(result, "rule", admission.verdict.rule[0] ? admission.verdict.rule : "default");
    return result;
}

/* The job's record names the run before the run exists, so no crash can start it twice. */
static json_t *join(struct job *job, struct run *run)
{
    if (!run || !job_note(job, job_run_line(&run->id), true))
        return result_line(OUTCOME_BUSY, "there is no room to record its run");
    job->run = run;
    job->waiting_for[0] = '\0';
    return NULL;
}

static void gather_sharers(const struct job *first, struct run *run)
{
    for (struct job *job = TAILQ_FIRST(&jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        if (job->run || job->due_ms > clock_steady_ms() || !job_same_work(job, first) ||
            (run->exclusive && hold_bars(job)))
            continue;
        json_t *refusal = ask_again(job);
        if (!refusal && job_same_work(job, first))
            refusal = join(job, run);
        if (refusal)
            queue_end(job, refusal);
    }
}

static void fail_launch(struct run *run)
{
    json_t *result = result_line(OUTCOME_BUSY, "cannot start a keeper: %s", strerror(errno));
    for (struct job *job; (job = first_of(run));) {
        job->run = NULL;
        queue_end(job, json_incref(result));
    }
    json_decref(result);
    run_discard(run);
}

static void start(struct job *job, const struct action *action)
{
    json_t *refusal = ask_again(job);
    struct run *run = refusal ? NULL : run_prepare(job, action, &run_handler);
    if (!refusal)
        refusal = join(job, run);
    if (refusal || !run) {
        if (run)
            run_discard(run);
        queue_end(job, refusal);
        return;
    }
    if (action->share)
        gather_sharers(job, run);
    if (action->min_interval_ms) {
        ledger_note_start(action->name);
        ledger_save();
    }
    ledger_before_run(job);
    if (run_launch(run, job, action, action->exclusive && hold_job()))
        on_growth(run);
    else
        fail_launch(run);
}

/* Whether the job goes on waiting. Otherwise the list may have changed. */
static bool consider(struct job *job, struct round *round)
{
    const struct action *action = config_action(warden_config(), job->action);
    struct turn turn = turn_of(job, action, round);
    if (turn.refusal) {
        queue_end(job, turn.refusal);
        return false;
    }
    if (!turn.waiting_for[0]) {
        start(job, action);
        return false;
    }
    if (strcmp(turn.waiting_for, job->waiting_for) != 0) {
        memcpy(job->waiting_for, turn.waiting_for, sizeof job->waiting_for);
        follow_update(job);
    }
    return true;
}

void queue_advance(void)
{
    hold_advance();
    struct round round = {0};
    for (struct job *job = TAILQ_FIRST(&jobs); job;)
        job = job->run || consider(job, &round) ? TAILQ_NEXT(job, link) : TAILQ_FIRST(&jobs);
    if (round.next_ms)
        warden_arm(timer, round.next_ms - clock_steady_ms());
    else
        evtimer_del(timer);
    round_free(&round);
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    queue_advance();
}

/* Whether an earlier job waits for the same work, so that this one needs no place of its own. */
static bool has_sharer_before(const struct job *job, const struct action *action)
{
    const struct job *other;
    TAILQ_FOREACH (other, &jobs, link)
        if (other == job || (action->share && !other->run && job_same_work(job, other)))
            break;
    return other && other != job;
}

static bool is_full(const struct job *job, const struct action *action)
{
    int64_t places = 0;
    size_t waiting = 0;
    const struct job *other;
    TAILQ_FOREACH (other, &jobs, link) {
        if (other->run || strcmp(other->action, job->action) != 0)
            continue;
        waiting++;
        places += !has_sharer_before(other, action);
    }
    return waiting >= WAITING_JOBS_MAX ||
           (places >= action->queue && !has_sharer_before(job, action));
}

json_t *queue_refusal(const struct job *job, const struct action *action)
{
    struct job trial = *job;
    struct round round = {0};
    struct turn turn = turn_of(&trial, action, &round);
    round_free(&round);
    if (turn.waiting_for[0] && is_full(job, action))
        return result_line(OUTCOME_BUSY, "the queue for \"%s\" is full", action->name);
    return turn.refusal;
}

void queue_add(struct job *job)
{
    TAILQ_INSERT_TAIL(&jobs, job, link);
}

void queue_cancel(struct job *job, const struct caller *by)
{
    bool wanted = false;
    const struct job *other;
    TAILQ_FOREACH (other, &jobs, link)
        wanted = wanted || (other != job && other->run == job->run && !other->cancelling);
    if (job->run && !wanted) {
        if (!job->cancelling)
            job_note(job, json_pack("{ss}", "type", "cancel"), false);
        run_cancel(job->run);
        return;
    }
    queue_end(job, result_line(OUTCOME_CANCELLED, "by %s; %s", by->name,
                               job->run ? "the run goes on for other jobs" : "it had not started"));
    queue_advance();
}

static void insert_in_order(struct job *job)
{
    struct job *later;
    int64_t accepted_at = wire_number(job->header, "accepted_at", 0);
    TAILQ_FOREACH (later, &jobs, link)
        if (wire_number(later->header, "accepted_at", 0) > accepted_at)
            break;
    if (later)
        TAILQ_INSERT_BEFORE(later, job, link);
    else
        queue_add(job);
}

static void take_up(struct job *job)
{
    if (job->result) {
        /* The disk may have healed, with a record on it that says the job still waits. */
        if (job->place == PLACE_DURABLE || job_note(job, NULL, true))
            job_shelve(job);
        job_free(job);
    } else if (job_is_hold(job)) {
        hold_recover(job);
    } else {
        job->run = job->has_run ? run_adopt(job, &run_handler) : NULL;
        insert_in_order(job);
        if (job->cancelling && job->run)
            run_cancel(job->run);
        else if (job->cancelling || !*job->action)
            queue_end(job, result_new(job->cancelling ? OUTCOME_CANCELLED : OUTCOME_SKIPPED));
    }
}

void queue_recover(void)
{
    timer = evtimer_new(warden_loop(), on_timer, NULL);
    struct strlist names = {0};
    store_list(SHELF_OPEN, &names);
    for (size_t i = 0; i < names.count; i++) {
        struct jobid id;
        struct job *job;
        enum job_lookup found =
            jobid_parse(names.items[i], &id) ? job_load(&id, &job) : JOB_MISSING;
        if (found == JOB_FOUND)
            take_up(job);
        else if (found == JOB_UNREADABLE)
            log_error("the record of job %s is unreadable, or of a newer format", id.text);
    }
    strlist_free(&names);
    hold_clear_leftovers();
    queue_advance();
}

void queue_close(void)
{
    hold_close();
    for (struct job *job = TAILQ_FIRST(&jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        job_free(job);
    }
    TAILQ_INIT(&jobs);
    for (struct run *run = TAILQ_FIRST(run_all()), *next; run; run = next) {
        next = TAILQ_NEXT(run, link);
        run_discard(run);
    }
    event_free(timer);
}
