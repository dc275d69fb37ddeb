#include "listener/root/serve/hold.h"

#include <string.h>

#include "common/base/units.h"
#include "common/protocol/wire.h"
#include "listener/root/engine/agent.h"
#include "listener/root/engine/locks.h"
#include "listener/root/serve/follow.h"
#include "listener/root/serve/queue.h"
#include "listener/root/serve/result.h"
#include "listener/root/serve/run.h"
#include "listener/root/serve/warden.h"

#define RESPAWN_PAUSE_MS 100

static struct {
    struct job *job;
    bool quiet;
    json_t *ending; /* its result, while its keeper is still letting go */
    struct event *timer;
    int64_t respawn_ms;
} hold;

struct job *hold_job(void)
{
    return hold.job;
}

int64_t hold_left_ms(void)
{
    int64_t left = hold.job->expires_ms - clock_steady_ms();
    return left > 0 ? left : 0;
}

bool hold_is_in_force(void)
{
    return hold.job && !hold.ending && hold_left_ms();
}

bool hold_is_quiet(void)
{
    return hold.quiet && hold_is_in_force();
}

/* Anyone who can read the status knows the id, so only the holder may use it. */
bool hold_bars(const struct job *job)
{
    const char *carried = wire_text(job->header, "hold");
    return hold_is_in_force() && !(carried && strcmp(carried, hold.job->id.text) == 0 &&
                                   job_is_from(hold.job, &job->caller));
}

static const char *reason(void)
{
    const char *text = wire_text(hold.job->header, "reason");
    return text ? text : "";
}

json_t *hold_describe(void)
{
    json_t *description = json_pack("{ss}", "job", hold.job->id.text);
    wire_set_text(description, "caller", hold.job->caller.name);
    wire_set_text(description, "reason", reason());
    wire_set_number(description, "left_ms", hold_left_ms());
    return description;
}

json_t *hold_refusal(void)
{
    /* Rounded up, so that the nodes under one hold say the same and are folded together. */
    int64_t left_ms = hold_left_ms();
    int64_t step_ms = left_ms > MINUTE_MS ? MINUTE_MS : 10 * SECOND_MS;
    json_t *result = result_line(OUTCOME_HELD, "by %s for another %s: %s", hold.job->caller.name,
                                 units_span(left_ms + step_ms - left_ms % step_ms).text, reason());
    json_object_set_new(result, "hold", hold_describe());
    return result;
}

static json_t *quiet_result(void)
{
    return result_line(OUTCOME_OK, "the node is quiet");
}

void hold_clear_leftovers(void)
{
    const struct puppet *puppet = config_engine(warden_config());
    if (puppet && !hold.job)
        agent_enable(puppet);
}

static void finish(void)
{
    struct job *job = hold.job;
    json_t *result = hold.ending;
    hold.job = NULL;
    hold.ending = NULL;
    hold.quiet = false;
    evtimer_del(hold.timer);
    hold_clear_leftovers();
    queue_record_end(job, result, true);
    job_free(job);
}

/* Takes over the result. Whoever still waits for quiet must not take this end for success. */
static void begin_ending(json_t *result)
{
    if (hold.ending) {
        json_decref(result);
        return;
    }
    if (outcome_kind(result_outcome(result)) == OUTCOME_KIND_GOOD)
        follow_answer(hold.job, result_line(OUTCOME_FAILED, "%s before the node was quiet",
                                            wire_text(result, "message")));
    hold.ending = result;
    job_note(hold.job, json_pack("{ss}", "type", "cancel"), false);
    if (hold.job->run)
        run_cancel(hold.job->run);
}

static void on_growth(struct run *run)
{
    if (hold.quiet || !hold_is_in_force())
        return;
    json_t *summary = record_summary(&run->id);
    hold.quiet = json_object_get(summary, "quiet") && record_has_keeper(&run->id);
    json_decref(summary);
    if (!hold.quiet)
        return;
    hold.job->waiting_for[0] = '\0';
    follow_answer(hold.job, quiet_result());
    queue_advance();
}

/* A keeper that leaves no result was killed, or saw the hold end. hold_advance() knows which. */
static void on_end(struct run *run UNUSED, json_t *failure)
{
    hold.job->run = NULL;
    hold.quiet = false;
    if (failure)
        begin_ending(failure);
    queue_advance();
}

static const struct run_handler fence_handler = {.on_growth = on_growth, .on_end = on_end};

static void raise_fence(void)
{
    struct job *job = hold.job;
    hold.respawn_ms = clock_steady_ms() + RESPAWN_PAUSE_MS;
    struct run *run = run_prepare(job, NULL, &fence_handler);
    if (run && job_note(job, job_run_line(&run->id), false) && run_launch(run, job, NULL, false)) {
        job->run = run;
        return;
    }
    if (run)
        run_discard(run);
    begin_ending(result_line(OUTCOME_BUSY, "cannot start or record the hold's keeper"));
}

/* A keeper without the engine's lock would call the node quiet, and keep nothing out. */
static bool lock_may_be_left_out(void)
{
    return warden_config()->left_out.count && !locks_for_hold(warden_config()).file_count;
}

void hold_advance(void)
{
    if (!hold.job)
        return;
    int64_t pause_ms = hold.respawn_ms - clock_steady_ms();
    if (!hold_left_ms())
        begin_ending(result_line(OUTCOME_OK, "the hold expired"));
    /* After our own run: the two keepers would otherwise race for the same lock. */
    if (!hold.ending && !hold.job->run && pause_ms <= 0 && !queue_exclusive_is_running() &&
        !lock_may_be_left_out())
        raise_fence();
    if (hold.ending && !hold.job->run)
        finish();
    else if (!hold.ending)
        warden_arm(hold.timer,
                   pause_ms > 0 && pause_ms < hold_left_ms() ? pause_ms : hold_left_ms());
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context UNUSED)
{
    queue_advance();
}

void hold_install(struct job *job)
{
    if (!hold.timer)
        hold.timer = evtimer_new(warden_loop(), on_timer, NULL);
    hold.job = job;
    hold.respawn_ms = 0;
    snprintf(job->waiting_for, sizeof job->waiting_for, "waiting for the node to be quiet");
}

void hold_recover(struct job *job)
{
    /* Only a record that could not be closed, on a failing disk, makes a second one. */
    if (hold.job) {
        queue_record_end(job, result_line(OUTCOME_INTERRUPTED, "another hold is on record"), true);
        job_free(job);
        return;
    }
    hold_install(job);
    job->run = job->has_run ? run_adopt(job, &fence_handler) : NULL;
    if (job->cancelling)
        begin_ending(result_line(OUTCOME_OK, "the hold was released"));
}

void hold_close(void)
{
    job_free(hold.job);
    json_decref(hold.ending);
    if (hold.timer)
        event_free(hold.timer);
    memset(&hold, 0, sizeof hold);
}

void hold_follow(struct call *call, bool wait)
{
    enum follow_mode brief = call->op == OP_HOLD ? FOLLOW_NOT : FOLLOW_SO_FAR;
    bool quiet = hold_is_quiet();
    follow_begin(call, hold.job, wait || quiet ? FOLLOW_FOR_END : brief);
    if (quiet)
        follow_answer(hold.job, quiet_result());
}

void hold_release(struct call *call)
{
    call_audit(call);
    begin_ending(result_line(OUTCOME_OK, "the hold was released by %s", call->caller->name));
    /* Answered once the keeper has let go, so that a run sent next finds the way free. */
    follow_begin(call, hold.job, FOLLOW_FOR_END);
    queue_advance();
}
