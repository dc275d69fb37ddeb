#include "listener/root/serve/scheduler.h"

#include <stdio.h>
#include <stdlib.h>

#include "listener/root/jobs/hold.h"

static struct config *config_of(const struct scheduler *scheduler)
{
    return *scheduler->setup.config;
}

static void note_activity(const struct scheduler *scheduler)
{
    event_active(scheduler->setup.activity, 0, 0);
}

static struct moment now(void *context UNUSED)
{
    return (struct moment){clock_wall_ms(), clock_steady_ms()};
}

static enum standing standing(void *context, const struct caller *caller)
{
    return fronts_standing(((struct scheduler *)context)->setup.fronts, caller);
}

uint64_t scheduler_probe(struct scheduler *scheduler)
{
    scheduler->wants_probe = true;
    event_active(scheduler->probe_event, 0, 0);
    return scheduler->probes_begun + 1;
}

static struct obstacle obstacle(void *context, const struct action *action, bool under_hold)
{
    struct scheduler *scheduler = context;
    const struct sighting *sighting = scheduler->sighting;
    if (scheduler->is_unsure && action->exclusive)
        return (struct obstacle){OBSTACLE_LOCKED, "the records of earlier runs to be readable"};
    if (!probe_is_needed(config_of(scheduler), action))
        return (struct obstacle){OBSTACLE_NONE, NULL};
    if (sighting && under_hold == (action->exclusive && sighting->under_hold))
        return sighting_obstacle(sighting, action);
    scheduler_probe(scheduler);
    return (struct obstacle){OBSTACLE_UNKNOWN, NULL};
}

static int64_t last_start_at(void *context, const char *action)
{
    return ledger_action(((struct scheduler *)context)->setup.ledger, action)->started_at;
}

static bool can_record_start(void *context, const struct job *job)
{
    return writer_can_record_start(((struct scheduler *)context)->writer, job);
}

static bool is_awaited(void *context, const struct job *job)
{
    return followers_await(((struct scheduler *)context)->followers, job);
}

static void save(void *context, struct job *job)
{
    writer_save(((struct scheduler *)context)->writer, job);
}

static void prepare(void *context, struct run *run)
{
    struct scheduler *scheduler = context;
    struct run_header header = {.exclusive = run->exclusive, .started_at = run->started_at};
    snprintf(header.action, sizeof header.action, "%s", run->action ? run->action : "");
    if (run->action)
        header.kill_after_ms = policy_action(scheduler->queue.policy, run->action)->kill_after_ms;
    writer_create_run(scheduler->writer, run, &header);
}

static bool launch(void *context, struct run *run, const struct job *job, bool under_hold)
{
    bool launched = supervisor_launch(run, job, under_hold);
    if (launched && run->action)
        ledger_note_start(((struct scheduler *)context)->setup.ledger, run->action);
    return launched;
}

static void cancel(void *context UNUSED, struct run *run)
{
    supervisor_cancel(run);
}

static void discard(void *context UNUSED, struct run *run)
{
    supervisor_detach(run);
}

static void enable_agent(void *context)
{
    struct scheduler *scheduler = context;
    if (config_engine(config_of(scheduler)))
        probe_enable_agent(scheduler->probe, config_of(scheduler));
    else
        hold_leftovers_cleared(&scheduler->queue);
}

static void advance_at(void *context, int64_t steady_ms)
{
    struct scheduler *scheduler = context;
    if (scheduler->advance_due_ms && scheduler->advance_due_ms <= steady_ms)
        return;
    scheduler->advance_due_ms = steady_ms;
    int64_t left_ms = steady_ms - clock_steady_ms();
    struct timeval span = clock_timeval(left_ms);
    if (left_ms > 0)
        evtimer_add(scheduler->advance_timer, &span);
    else
        event_active(scheduler->advance_timer, EV_TIMEOUT, 0);
}

static void on_change(void *context, const struct job *job)
{
    followers_update(((struct scheduler *)context)->followers, job);
}

static void on_hold_answer(void *context, const struct job *hold, const struct result *result)
{
    followers_answer(((struct scheduler *)context)->followers, hold, result);
}

/* A result takes effect even if its audit line cannot be written: the job is over either way. */
static void on_result_audited(void *context, void *job, bool written UNUSED)
{
    queue_written(&((struct scheduler *)context)->queue, job, WRITE_DONE);
}

static void on_ending(void *context, struct job *job, bool ran)
{
    struct scheduler *scheduler = context;
    if (!ran && outcome_kind(job->result.outcome) == OUTCOME_KIND_NOT_RUN)
        ledger_count_refusal(scheduler->setup.ledger, job->result.outcome);
    audit_result(scheduler->setup.audit, job);
    queue_expect_write(job);
    audit_then(scheduler->setup.audit, on_result_audited, scheduler, job);
}

static void on_ended(void *context, const struct job *job)
{
    struct scheduler *scheduler = context;
    followers_update(scheduler->followers, job);
    pruning_note_growth(&scheduler->pruning, 1);
    scheduler->setup.on_ended(scheduler->setup.context, job);
    note_activity(scheduler);
}

static const struct queue_host host = {
    now,        standing,  obstacle,       last_start_at, can_record_start, is_awaited,
    save,       prepare,   launch,         cancel,        discard,          enable_agent,
    advance_at, on_change, on_hold_answer, on_ending,     on_ended,
};

static void on_saved(void *context, struct job *job, enum write_status status)
{
    queue_written(&((struct scheduler *)context)->queue, job, status);
}

static void on_created(void *context, struct run *run, const struct run_file *file)
{
    struct scheduler *scheduler = context;
    if (file)
        supervisor_attach(&scheduler->supervisor, run, file);
    queue_prepared(&scheduler->queue, run, file);
}

static struct job *find_job(void *context, const struct jobid *id)
{
    return queue_find(&((struct scheduler *)context)->queue, id);
}

static void on_disk_recovery(void *context)
{
    queue_wake(&((struct scheduler *)context)->queue);
    note_activity(context);
}

static void on_output(void *context, struct run *run)
{
    followers_note_output(((struct scheduler *)context)->followers, run, false);
}

static void on_quiet(void *context, struct run *run)
{
    hold_became_quiet(&((struct scheduler *)context)->queue, run);
}

static void on_run_end(void *context, struct run *run, const struct result *result, off_t size)
{
    struct scheduler *scheduler = context;
    const struct job *job;
    TAILQ_FOREACH (job, &scheduler->queue.jobs, link)
        if (job->run == run)
            break;
    if (job && result && run->action)
        ledger_count_run(scheduler->setup.ledger, job, result);
    if (supervisor_saw_output(run))
        followers_note_output(scheduler->followers, run, true);
    pruning_note_growth(&scheduler->pruning, size);
    queue_run_ended(&scheduler->queue, run, result);
}

void scheduler_advance(struct scheduler *scheduler)
{
    scheduler->advance_due_ms = 0;
    evtimer_del(scheduler->advance_timer);
    queue_advance(&scheduler->queue);
}

static void on_advance_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    scheduler_advance(context);
}

static void on_probe_wanted(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct scheduler *scheduler = context;
    if (!scheduler->wants_probe ||
        !probe_start(scheduler->probe, config_of(scheduler), holds_exist(&scheduler->queue)))
        return;
    scheduler->wants_probe = false;
    scheduler->probes_begun++;
}

static void on_sighting(void *context, const struct sighting *sighting)
{
    struct scheduler *scheduler = context;
    scheduler->sighting = sighting->config == config_of(scheduler) ? sighting : NULL;
    if (!queue_has_exclusive_run(&scheduler->queue)) /* or the summary may be that run's */
        ledger_note_puppets_run(
            scheduler->setup.ledger,
            (struct last_run){sighting->last_outcome, .ended_at = sighting->last_ended_at});
    scheduler_advance(scheduler);
    scheduler->setup.on_sighting(scheduler->setup.context, scheduler->probes_begun);
    scheduler->sighting = NULL;
    if (scheduler->setup.ledger->changed)
        note_activity(scheduler);
    event_active(scheduler->probe_event, 0, 0);
}

static void on_enabled(void *context)
{
    hold_leftovers_cleared(&((struct scheduler *)context)->queue);
    note_activity(context);
}

static void on_puppet_run(void *context)
{
    scheduler_probe(context);
}

static void on_request_audited(void *context, void *job, bool written)
{
    on_saved(context, job, written ? WRITE_DONE : WRITE_FAILED);
}

void scheduler_add(struct scheduler *scheduler, struct job *job)
{
    reader_note_id(scheduler->reader, &job->id);
    if (scheduler->is_unsure)
        strlist_add(&scheduler->taken_up, job->id.text);
    queue_expect_write(job);
    audit_then(scheduler->setup.audit, on_request_audited, scheduler, job);
    queue_add(&scheduler->queue, job);
}

void scheduler_prune_if_due(struct scheduler *scheduler)
{
    if (scheduler->is_unsure || !pruning_is_due(&scheduler->pruning, config_of(scheduler)))
        return;
    struct strlist in_use = {0};
    const struct run *run;
    TAILQ_FOREACH (run, &scheduler->queue.runs, link)
        strlist_add(&in_use, run->id.text);
    followers_list_runs(scheduler->followers, &in_use);
    pruning_start(&scheduler->pruning, config_of(scheduler), scheduler->setup.places, &in_use);
    strlist_free(&in_use);
}

struct scheduler *scheduler_new(const struct scheduler_setup *setup)
{
    static const struct writer_handler writer_handler = {on_saved, on_created, find_job,
                                                         on_disk_recovery};
    static const struct probe_handler probe_handler = {on_sighting, on_enabled, on_puppet_run};
    struct event_base *loop = setup->loop;
    const struct places *places = setup->places;
    struct reader *reader = reader_new(loop, places);
    struct scheduler *scheduler = xcalloc(1, sizeof *scheduler);
    *scheduler = (struct scheduler){
        .setup = *setup,
        .writer = writer_new(loop, places, &writer_handler, scheduler),
        .reader = reader,
        .followers = followers_new(loop, &scheduler->queue, places, reader_worker(reader)),
        .supervisor = {loop, places, reader_worker(reader), setup->config, on_output, on_quiet,
                       on_run_end, scheduler},
        .places_text = xasprintf("%s or %s", places->directories[PLACE_DURABLE],
                                 places->directories[PLACE_VOLATILE]),
        .advance_timer = evtimer_new(loop, on_advance_timer, scheduler),
        .probe = probe_new(loop, &probe_handler, scheduler),
        .probe_event = event_new(loop, -1, 0, on_probe_wanted, scheduler)};
    queue_init(&scheduler->queue, &host, scheduler, scheduler->places_text);
    queue_set_policy(&scheduler->queue, &config_of(scheduler)->policy);
    return scheduler;
}

void scheduler_free(struct scheduler *scheduler)
{
    /* An answer from one of these can give work to the others. */
    for (int round = 0; round < 2; round++) {
        probe_finish(scheduler->probe);
        worker_finish(reader_worker(scheduler->reader));
        writer_finish(scheduler->writer);
        audit_finish(scheduler->setup.audit);
    }
    ledger_save(scheduler->setup.ledger, scheduler->setup.places, writer_worker(scheduler->writer));
    probe_free(scheduler->probe);
    writer_free(scheduler->writer);
    queue_free(&scheduler->queue);
    reader_free(scheduler->reader);
    followers_free(scheduler->followers);
    event_free(scheduler->advance_timer);
    event_free(scheduler->probe_event);
    strlist_free(&scheduler->taken_up);
    free(scheduler->places_text);
    free(scheduler);
}
