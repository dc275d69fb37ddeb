/*
 * Runs the queue, the hold and the disable in a made-up world, where writes, keepers, callers and
 * crashes come in a seeded random order. The world checks the promises at each order that the queue
 * gives. It also checks that the queue never has a run to start without having asked to be
 * advanced.
 */
#include <stdio.h>
#include <stdlib.h>

#include "listener/root/config/config.h"
#include "listener/root/jobs/hold.h"
#include "listener/root/jobs/turn.h"
#include "listener/root/store/job_file.h"
#include "tests/unit/unit.h"

#define SEEDS 400
#define STEPS 600
#define CALLERS 3

static const char actions[] = "[action run]\ncommand = true {x}\nparam.x = [ab]\nqueue = 2\n"
                              "max_wait = 20s\nparam.noop = true|false\noptional = noop\n"
                              "[action fix]\ncommand = true {x}\nparam.x = [ab]\nconcurrency = 2\n";
static const char *const acls[] = {
    "[allow all]\nwho = c0, c1, c2\ngroups = all\nactions = *\n",
    "[allow some]\nwho = c0, c1\ngroups = all\nactions = *\n[deny b]\nwho = c1\nparam.x = b\n"};

/* What the world knows of a job, whatever the queue believes. */
struct known_job {
    struct jobid id;
    char *record; /* NULL when it is not among the open ones */
    bool was_accepted;
    bool has_ended;
    bool caller_left;
    bool was_cancelled;
    int launches;
};

struct known_run {
    struct runid id;
    struct run *run; /* NULL when this queue does not watch it */
    bool is_hold;
    bool exclusive;
    enum job_kind kind; /* of its jobs, once it is launched */
    enum {
        UNBORN,
        LIVE,
        GONE
    } life;
    bool was_told_to_stop;
    enum outcome outcome;
};

struct world {
    uint64_t seed;
    int64_t now_ms;
    int64_t advance_at_ms;
    struct config *config;
    struct queue queue;
    enum standing standings[CALLERS];
    int obstacle;
    bool is_faulty; /* writes and forks may fail */

    struct known_job jobs[STEPS];
    size_t job_count;
    struct known_run *runs;
    size_t run_count;
    struct job **writes;
    size_t write_count;
    int clearings;
};

/* How often each thing happened over all seeds, to show that the checks were reached. */
static struct {
    size_t outcomes[OUTCOME_COUNT];
    size_t shared_launches, launches_under_hold, adoptions, quiet_holds, previews_while_disabled,
        failed_disable_keepers;
} seen;

static bool one_in(struct world *world, size_t count)
{
    return random_below(&world->seed, count) == 0;
}

static struct known_job *known_job(struct world *world, const struct job *job)
{
    return &world->jobs[strtoul(job->id.text + 16, NULL, 16)];
}

static struct known_run *known_run(struct world *world, const struct runid *id)
{
    for (size_t i = 0; i < world->run_count; i++)
        if (strcmp(world->runs[i].id.text, id->text) == 0)
            return &world->runs[i];
    return NULL;
}

static struct moment now(void *context)
{
    int64_t now_ms = ((struct world *)context)->now_ms;
    return (struct moment){now_ms, now_ms};
}

static enum standing standing(void *context, const struct caller *caller)
{
    return ((struct world *)context)->standings[caller->name[1] - '0'];
}

static struct obstacle obstacle(void *context, const struct action *action, UNUSED bool under_hold)
{
    return (struct obstacle){
        action->exclusive ? ((struct world *)context)->obstacle : OBSTACLE_NONE, "cron"};
}

static int64_t last_start_at(UNUSED void *context, UNUSED const char *action)
{
    return 0;
}

static bool can_record_start(UNUSED void *context, UNUSED const struct job *job)
{
    return true;
}

static bool is_awaited(void *context, const struct job *job)
{
    return !known_job(context, job)->caller_left;
}

static void save(void *context, struct job *job)
{
    struct world *world = context;
    *ARRAY_PUSH(world->writes, world->write_count) = job; /* NOLINT(bugprone-sizeof-expression) */
}

static void prepare(void *context, struct run *run)
{
    struct world *world = context;
    *ARRAY_PUSH(world->runs, world->run_count) =
        (struct known_run){run->id, run, !run->action, .exclusive = run->exclusive};
}

static size_t count_live(const struct world *world, enum job_kind kind, bool exclusive)
{
    size_t count = 0;
    for (const struct known_run *run = world->runs; run < world->runs + world->run_count; run++)
        count += run->life == LIVE && run->kind == kind && run->exclusive == exclusive;
    return count;
}

static void check_right_to_start(struct world *world, const struct job *job, bool exclusive)
{
    struct known_job *known = known_job(world, job);
    assert_int_equal(known->launches++, 0);
    assert_true(job->accepted && !known->has_ended && !known->was_cancelled);
    assert_contains(known->record, job->run->id.text);
    assert_int_equal(standing(world, &job->caller), STANDING_GOOD);
    assert_true(job->due.steady_ms <= world->now_ms);
    struct ruling ruling =
        policy_judge(&world->config->policy, &job->caller, job->action, &job->params);
    assert_int_equal(ruling.outcome, OUTCOME_OK);
    strmap_free(&ruling.values);
    const struct job *hold = world->queue.hold;
    if (exclusive && hold) {
        assert_true(hold->state == JOB_QUIET && hold->expiry.steady_ms > world->now_ms);
        assert_true(jobid_equal(&job->hold, &hold->id) && job_is_from(hold, &job->caller));
    }
    const struct job *disable = world->queue.disable;
    if (exclusive && disable) {
        assert_true(disable->state == JOB_QUIET && strmap_has(&job->params, "noop"));
        seen.previews_while_disabled++;
    }
}

static bool launch(void *context, struct run *run, const struct job *first, bool under_hold)
{
    struct world *world = context;
    if (world->is_faulty && one_in(world, 6))
        return false;
    if (!run->action)
        assert_int_equal(
            count_live(world, first->kind, false) + count_live(world, JOB_ACTION, true), 0);
    else
        assert_true(count_live(world, JOB_ACTION, run->exclusive) < (run->exclusive ? 1 : 2));
    const struct job *job;
    TAILQ_FOREACH (job, &world->queue.jobs, link) {
        if (job->run != run || !run->action)
            continue;
        assert_true(job_same_work(job, first));
        check_right_to_start(world, job, run->exclusive);
        seen.shared_launches += job != first;
    }
    seen.launches_under_hold += under_hold;
    known_run(world, &run->id)->kind = first->kind;
    known_run(world, &run->id)->life = LIVE;
    return true;
}

static void cancel(void *context, struct run *run)
{
    known_run(context, &run->id)->was_told_to_stop = true;
}

static void discard(void *context, struct run *run)
{
    known_run(context, &run->id)->run = NULL;
}

static void enable_agent(void *context)
{
    ((struct world *)context)->clearings++;
}

static void advance_at(void *context, int64_t steady_ms)
{
    struct world *world = context;
    if (!world->advance_at_ms || steady_ms < world->advance_at_ms)
        world->advance_at_ms = steady_ms;
}

static void on_change(void *context, const struct job *job)
{
    struct known_job *known = known_job(context, job);
    if (!job->accepted || job->writes_pending || job_has_ended(job))
        return;
    assert_non_null(known->record);
    known->was_accepted = true;
}

static void on_hold_answer(UNUSED void *context, UNUSED const struct job *hold,
                           const struct result *result)
{
    assert_int_not_equal(outcome_kind(result->outcome), OUTCOME_KIND_GOOD);
}

static void on_ending(UNUSED void *context, UNUSED struct job *job, UNUSED bool ran)
{
}

static void on_ended(void *context, const struct job *job)
{
    struct known_job *known = known_job(context, job);
    enum outcome_kind kind = outcome_kind(job->result.outcome);
    assert_false(known->has_ended);
    known->has_ended = true;
    seen.outcomes[job->result.outcome]++;
    if (job->kind == JOB_ACTION && kind == OUTCOME_KIND_GOOD)
        assert_int_equal(known_run(context, &job->run_id)->outcome, OUTCOME_OK);
    if (job->kind == JOB_DISABLE && job->has_stood && job->result.outcome != OUTCOME_INTERRUPTED)
        assert_int_equal(job->result.outcome, OUTCOME_OK);
    if (kind == OUTCOME_KIND_NOT_RUN)
        assert_int_equal(known->launches, 0);
}

static const struct queue_host host = {
    now,        standing,  obstacle,       last_start_at, can_record_start, is_awaited,
    save,       prepare,   launch,         cancel,        discard,          enable_agent,
    advance_at, on_change, on_hold_answer, on_ending,     on_ended,
};

static void load_acl(struct world *world, const char *text)
{
    struct error error;
    struct textfile file;
    assert_true(textfile_from(&file, "acl", text, strlen(text), &error));
    acl_free(world->config->policy.acl);
    world->config->policy.acl = acl_read(&file, &error);
    textfile_close(&file);
    queue_set_policy(&world->queue, &world->config->policy);
}

static struct job *new_job(struct world *world, enum job_kind kind, const struct caller *caller)
{
    struct known_job *known = &world->jobs[world->job_count];
    snprintf(known->id.text, sizeof known->id.text, "20260301-140509-%012zx", world->job_count++);
    struct job *job = job_new(kind, &known->id, caller);
    job->arrived_ms = world->now_ms;
    job->file.format = JOB_FILE_FORMAT;
    return job;
}

static struct caller some_caller(struct world *world)
{
    struct caller caller = {0};
    snprintf(caller.name, sizeof caller.name, "c%zu", random_below(&world->seed, CALLERS));
    return caller;
}

static void ask_for_job(struct world *world)
{
    const struct job *hold = one_in(world, 2) ? world->queue.hold : NULL;
    struct caller caller = hold && one_in(world, 2) ? hold->caller : some_caller(world);
    struct job *job = new_job(world, JOB_ACTION, &caller);
    job->action = xstrdup(one_in(world, 3) ? "fix" : "run");
    strmap_add(&job->params, "x", one_in(world, 3) ? "b" : "a");
    if (strcmp(job->action, "run") == 0 && one_in(world, 4))
        strmap_add(&job->params, "noop", "true");
    if (hold)
        job->hold = hold->id;
    if (one_in(world, 5))
        job->due = (struct moment){world->now_ms + 3000, world->now_ms + 3000};
    struct ruling ruling = policy_judge(&world->config->policy, &caller, job->action, &job->params);
    job->values = ruling.values;
    struct turn turn = {.kind = TURN_REFUSED};
    if (ruling.outcome == OUTCOME_OK)
        turn = turn_of_newcomer(&world->queue, job, 0, false);
    result_free(&turn.refusal);
    if (turn.kind == TURN_NOW || turn.kind == TURN_LATER)
        queue_add(&world->queue, job);
    else
        job_free(job);
}

static void hold_renew_or_release(struct world *world)
{
    struct queue *queue = &world->queue;
    struct moment expiry = {world->now_ms + 8000, world->now_ms + 8000};
    bool disables = one_in(world, 3);
    struct job *hold = disables ? queue->disable : queue->hold;
    if (!hold) {
        struct caller caller = some_caller(world);
        hold = new_job(world, disables ? JOB_DISABLE : JOB_HOLD, &caller);
        hold->action = xstrdup(disables ? "disable" : "hold");
        hold->expiry = expiry;
        queue_add(queue, hold);
    } else if (hold_is_in_force(queue, hold) && one_in(world, 2)) {
        hold_renew(queue, hold, expiry);
    } else {
        hold_end(queue, hold, result_saying(OUTCOME_OK, "released"));
    }
}

static void cancel_or_leave(struct world *world)
{
    struct job *job = TAILQ_FIRST(&world->queue.jobs);
    while (job && TAILQ_NEXT(job, link) && !one_in(world, 3))
        job = TAILQ_NEXT(job, link);
    if (job && one_in(world, 2))
        known_job(world, job)->caller_left = true;
    else if (job && job->kind == JOB_ACTION)
        queue_cancel(&world->queue, job, "someone");
}

/* As the store does it: an end that cannot be written still voids the open record. */
static void finish_write(struct world *world)
{
    if (!world->write_count)
        return;
    struct job *job = world->writes[0];
    memmove(world->writes, world->writes + 1, --world->write_count * sizeof(struct job *));
    struct known_job *known = known_job(world, job);
    bool fails = world->is_faulty && one_in(world, 12);
    if (!fails || job_has_ended(job)) {
        struct buffer text = {0};
        char *events = job_file_format_events(job);
        job_file_format_request(&text, job);
        buffer_add_text(&text, events);
        free(events);
        free(known->record);
        known->record = text.data;
        known->was_cancelled = known->was_cancelled || job->state == JOB_CANCELLING;
    }
    queue_written(&world->queue, job, fails ? WRITE_FAILED : WRITE_DONE);
}

static void step_run(struct world *world, struct known_run *known)
{
    struct run *run = known->run;
    if (run && run->state == RUN_PREPARING) {
        queue_prepared(&world->queue, run, !world->is_faulty || !one_in(world, 20));
        return;
    }
    if (known->life == LIVE && known->is_hold && !known->was_told_to_stop && run &&
        (!world->is_faulty || !one_in(world, 8))) {
        hold_became_quiet(&world->queue, run);
        seen.quiet_holds += hold_is_quiet(&world->queue, world->queue.hold);
        return;
    }
    if (known->life == LIVE) {
        known->life = GONE;
        known->outcome = one_in(world, 4) ? OUTCOME_FAILED : OUTCOME_OK;
    }
    bool keeper_fails = known->kind == JOB_DISABLE && world->is_faulty && one_in(world, 2);
    seen.failed_disable_keepers += keeper_fails;
    if (run && run->state == RUN_LIVE && keeper_fails)
        queue_run_ended(&world->queue, run, &(struct result){.outcome = OUTCOME_BUSY});
    else if (run && run->state == RUN_LIVE)
        queue_run_ended(&world->queue, run,
                        known->life == GONE && !known->is_hold
                            ? &(struct result){.outcome = known->outcome}
                            : NULL);
}

static void step_some_runs(struct world *world)
{
    for (size_t i = 0; i < world->run_count; i++)
        if ((world->runs[i].run || world->runs[i].life == LIVE) && one_in(world, 2))
            step_run(world, &world->runs[i]);
    for (; world->clearings && one_in(world, 2); world->clearings--)
        hold_leftovers_cleared(&world->queue);
}

static void restore(struct world *world, struct job *job)
{
    struct known_run *known = job_has_ended(job) ? NULL : known_run(world, &job->run_id);
    if (known && !known->run) {
        known->run =
            queue_adopt_run(&world->queue, &known->id, known->is_hold ? NULL : job->action);
        known->run->exclusive = known->exclusive;
        seen.adoptions++;
    }
    queue_restore(&world->queue, job, known ? known->run : NULL);
}

/* Keepers outlive the warden, and what was not written is lost. */
static void crash(struct world *world)
{
    queue_free(&world->queue);
    world->write_count = 0;
    world->clearings = 0;
    world->advance_at_ms = 0;
    queue_init(&world->queue, &host, world, "anywhere");
    queue_set_policy(&world->queue, &world->config->policy);
    for (struct known_job *known = world->jobs; known < world->jobs + world->job_count; known++)
        if (known->record && !known->has_ended)
            restore(world, job_file_parse(known->record, strlen(known->record)));
    hold_clear_leftovers(&world->queue);
}

static void change_something(struct world *world)
{
    static const int obstacles[] = {OBSTACLE_NONE,    OBSTACLE_NONE,   OBSTACLE_NONE,
                                    OBSTACLE_UNKNOWN, OBSTACLE_LOCKED, OBSTACLE_DISABLED};
    static const enum standing standings[] = {STANDING_GOOD, STANDING_GOOD, STANDING_GOOD,
                                              STANDING_UNKNOWN, STANDING_REVOKED};
    if (one_in(world, 3))
        load_acl(world, acls[random_below(&world->seed, COUNT_OF(acls))]);
    else if (one_in(world, 2))
        world->obstacle = obstacles[random_below(&world->seed, COUNT_OF(obstacles))];
    else
        world->standings[random_below(&world->seed, CALLERS)] =
            standings[random_below(&world->seed, COUNT_OF(standings))];
    queue_wake(&world->queue);
}

static void advance(struct world *world)
{
    bool is_asked = world->advance_at_ms && world->advance_at_ms <= world->now_ms;
    size_t run_count = world->run_count;
    world->advance_at_ms = 0;
    queue_advance(&world->queue);
    assert_true(is_asked || world->run_count == run_count);
    const struct job *hold = world->queue.hold;
    if (hold && standing(world, &hold->caller) == STANDING_REVOKED)
        assert_false(hold_is_in_force(&world->queue, hold));
}

static void step(struct world *world)
{
    size_t dice = random_below(&world->seed, 100);
    if (dice < 12)
        ask_for_job(world);
    else if (dice < 14)
        hold_renew_or_release(world);
    else if (dice < 17)
        cancel_or_leave(world);
    else if (dice < 20)
        change_something(world);
    else if (dice < 21)
        crash(world);
    else if (dice < 28)
        world->now_ms += (int64_t)random_below(&world->seed, 1200);
    else if (dice < 48)
        step_some_runs(world);
    else if (dice < 80)
        finish_write(world);
    else
        advance(world);
}

/* With the faults gone, all must come to an end by itself. */
static void let_all_end(struct world *world)
{
    world->is_faulty = false;
    world->obstacle = OBSTACLE_NONE;
    for (size_t i = 0; i < CALLERS; i++)
        if (world->standings[i] == STANDING_UNKNOWN)
            world->standings[i] = STANDING_GOOD;
    queue_wake(&world->queue);
    for (int round = 0; round < 2000 && !queue_is_empty(&world->queue); round++) {
        while (world->write_count)
            finish_write(world);
        step_some_runs(world);
        advance(world);
        world->now_ms += 50;
    }
    assert_true(queue_is_empty(&world->queue));
}

static void run_world(struct config *config, uint64_t seed)
{
    struct world *world = xcalloc(1, sizeof *world);
    *world = (struct world){seed,
                            1000,
                            .config = config,
                            .obstacle = OBSTACLE_NONE,
                            .standings = {STANDING_GOOD, STANDING_GOOD, STANDING_GOOD},
                            .is_faulty = seed % 2};
    queue_init(&world->queue, &host, world, "anywhere");
    load_acl(world, acls[0]);
    for (int i = 0; i < STEPS; i++)
        step(world);
    let_all_end(world);
    for (size_t i = 0; i < world->job_count; i++) {
        assert_true(!world->jobs[i].was_accepted || world->jobs[i].has_ended);
        free(world->jobs[i].record);
    }
    free(world->runs);
    free(world->writes);
    free(world);
}

TEST(the_promises_hold_in_any_order_of_events)
{
    struct error error;
    struct textfile file;
    struct ini ini;
    struct config *config = config_new("/etc/f");
    assert_true(textfile_from(&file, "/etc/f", actions, strlen(actions), &error) &&
                ini_read(&ini, &file, &error) && config_add_actions(config, &ini, &error));
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        run_world(config, seed);
    ini_free(&ini);
    textfile_close(&file);
    config_free(config);

    static const enum outcome met[] = {OUTCOME_OK,     OUTCOME_FAILED, OUTCOME_CANCELLED,
                                       OUTCOME_HELD,   OUTCOME_BUSY,   OUTCOME_DENIED,
                                       OUTCOME_SKIPPED};
    for (size_t i = 0; i < COUNT_OF(met); i++)
        assert_true(seen.outcomes[met[i]]);
    assert_true(seen.shared_launches && seen.launches_under_hold && seen.adoptions &&
                seen.quiet_holds && seen.previews_while_disabled && seen.failed_disable_keepers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_promises_hold_in_any_order_of_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
