#include "trigger/rollout/fanout.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "trigger/output/wording.h"
#include "trigger/process/signals.h"

struct slot {
    struct fanout_state *run;
    struct exchange *exchange;
    bool marked;    /* the record says that it was sent */
    bool accepted;  /* the record says that it was accepted */
    bool gave_pace; /* and is not asked again */
    bool in_doubt;  /* an earlier request went unanswered */
};

struct fanout_state {
    const struct fanout *fanout;
    struct schedule schedule;
    struct slot *slots;
    struct event *pause;
    size_t taking_part;
    const char *halted_by;
    bool refused; /* by `keep_pace` */
    bool may_have_begun;
    bool told_stop;
    bool told_pace;
    bool told_unpaced;
};

static size_t host_of(const struct slot *slot)
{
    return (size_t)(slot - slot->run->slots);
}

static void halt(struct fanout_state *run, const char *cause)
{
    if (!run->halted_by)
        run->halted_by = cause;
    schedule_halt(&run->schedule);
}

static const char *why_stopped(const struct fanout_state *run)
{
    if (run->schedule.stop == SCHEDULE_CANARY_FAILED)
        return "a canary did not succeed";
    if (run->schedule.stop == SCHEDULE_CANARY_UNSEEN)
        return "a canary was started but not waited for; a reboot needs --wait-back";
    return run->schedule.stop == SCHEDULE_TOO_MANY_FAILED ? "too many hosts failed"
                                                          : run->halted_by;
}

void fanout_deliver(const struct fanout *fanout, size_t host, struct answer *answer)
{
    if (fanout->on_answer)
        fanout->on_answer(fanout->context, host, answer);
    record_answer(fanout->record, host, answer);
    if (fanout->report)
        report_answer(fanout->report, host, answer);
}

static void deliver(struct slot *slot, struct answer *answer)
{
    if (slot->in_doubt && !answer->about_job)
        result_set(&answer->result, OUTCOME_UNKNOWN, "contact was lost after the request left");
    else if (answer->result.outcome == OUTCOME_SKIPPED && !answer->about_job &&
             why_stopped(slot->run))
        result_set(&answer->result, OUTCOME_SKIPPED, "%s", why_stopped(slot->run));
    slot->run->may_have_begun |= answer->result.outcome != OUTCOME_UNMATCHED &&
                                 outcome_kind(answer->result.outcome) != OUTCOME_KIND_NOT_RUN;
    fanout_deliver(slot->run->fanout, host_of(slot), answer);
}

static void launch(struct fanout_state *run);

static bool may_send(void *context)
{
    struct slot *slot = context;
    struct error error;
    if (slot->run->schedule.stop != SCHEDULE_GOING)
        return false;
    if (!slot->marked && !record_sent(slot->run->fanout->record, host_of(slot), &error)) {
        console_note("%s", error.text);
        halt(slot->run, "the job's record could not be written");
        return false;
    }
    slot->marked = true;
    return true;
}

static void on_state(void *context, const struct reply *reply)
{
    struct slot *slot = context;
    const struct fanout *fanout = slot->run->fanout;
    if (!slot->accepted)
        record_accepted(fanout->record, host_of(slot), reply->is_volatile);
    slot->accepted = true;
    if (reply->type == REPLY_ACCEPTED && fanout->on_accepted)
        fanout->on_accepted(fanout->context, host_of(slot), reply);
    if (reply->state == PROGRESS_WAITING && fanout->report)
        report_waiting(fanout->report, reply->message);
}

static void on_output(void *context, enum output_stream stream, const char *bytes, size_t length)
{
    struct slot *slot = context;
    if (slot->run->fanout->report)
        report_output(slot->run->fanout->report, host_of(slot), stream, bytes, length);
}

/* reply_parse() has checked the text. */
static struct share share_in(const char *text)
{
    struct share share = {0};
    struct error unused;
    units_share(text, &share, &unused);
    return share;
}

static void tell_pace(struct fanout_state *run)
{
    const struct schedule_rules *rules = &run->schedule.rules;
    if (run->told_pace)
        return;
    run->told_pace = true;
    if (rules->max_fail == SCHEDULE_NO_LIMIT)
        console_note("the action sets its own pace: --parallel %zu", rules->window);
    else
        console_note("the action sets its own pace: --parallel %zu --max-fail %zu", rules->window,
                     rules->max_fail);
}

/* A slot is free again at `started`, so without a wait the window would hold nobody back. */
static bool would_exceed_pace(const struct fanout_state *run, const struct reply *reply)
{
    const struct fanout *fanout = run->fanout;
    bool waits = request_waits(fanout->plan.request) && (!reply->reboots || fanout->plan.wait_back);
    return !waits && reply->parallel &&
           run->taking_part > share_width(share_in(reply->parallel), fanout->fleet->hosts.count);
}

static void refuse_unpaced(struct fanout_state *run, const struct reply *reply)
{
    const struct fanout *fanout = run->fanout;
    size_t total = fanout->fleet->hosts.count;
    size_t window = share_width(share_in(reply->parallel), total);
    const char *remedy = request_waits(fanout->plan.request) ? "add --wait-back"
                         : reply->reboots ? "use --wait-back instead of not waiting"
                                          : "wait for the results";
    console_note("\"%s\" goes %zu host%s at a time, but without a wait all %zu would go at once",
                 fanout->plan.request->action, window, wording_plural(window), run->taking_part);
    console_note("%s, spread the hosts with --splay, or insist with --parallel or --yes", remedy);
    run->refused = true;
    halt(run, "the action's own pace cannot be kept without a wait");
    for (size_t host = 0; host < total; host++) {
        struct exchange *exchange = run->slots[host].exchange;
        if (exchange && !exchange_has_sent(exchange))
            exchange_abandon(exchange);
    }
}

static void on_pace(void *context, const struct reply *reply, bool resent)
{
    struct slot *slot = context;
    struct fanout_state *run = slot->run;
    const struct fanout *fanout = run->fanout;
    size_t total = fanout->fleet->hosts.count;
    slot->exchange = NULL;
    slot->gave_pace = true;
    slot->marked = slot->in_doubt = resent;
    if (!resent)
        record_unsent(fanout->record, host_of(slot));
    bool window = fanout->adopt_window && reply->parallel;
    bool max_fail = fanout->adopt_max_fail && reply->max_fail;
    schedule_tighten(
        &run->schedule, window ? share_width(share_in(reply->parallel), total) : SCHEDULE_NO_LIMIT,
        max_fail ? share_at_most(share_in(reply->max_fail), total) : SCHEDULE_NO_LIMIT);
    if (fanout->keep_pace && !run->refused && would_exceed_pace(run, reply))
        refuse_unpaced(run, reply);
    if ((window || max_fail) && !run->refused)
        tell_pace(run);
    schedule_requeue(&run->schedule, host_of(slot));
    if (fanout->report)
        report_active(fanout->report, host_of(slot), false);
    launch(run);
}

static void on_answer(void *context, struct answer *answer)
{
    struct slot *slot = context;
    struct fanout_state *run = slot->run;
    slot->exchange = NULL;
    deliver(slot, answer);
    if (answer->result.outcome == OUTCOME_STARTED && run->told_pace && !run->told_unpaced) {
        run->told_unpaced = true;
        console_note("warning: hosts are started in turn, but not waited for%s",
                     request_waits(run->fanout->plan.request) ? "; see --wait-back" : "");
    }
    schedule_finish(&run->schedule, host_of(slot), answer->result.outcome, clock_steady_ms());
    if (run->schedule.stop && !run->halted_by && run->schedule.active && run->schedule.waiting &&
        !run->told_stop) {
        run->told_stop = true;
        console_note("%s: starting no more, and waiting for the hosts under way", why_stopped(run));
    }
    launch(run);
}

static void launch(struct fanout_state *run)
{
    static const struct exchange_handler handler = {may_send, on_state, on_output, on_pace,
                                                    on_answer};
    const struct fanout *fanout = run->fanout;
    const struct fleet *fleet = fanout->fleet;
    struct schedule *schedule = &run->schedule;
    int64_t now_ms = clock_steady_ms();
    for (size_t host; schedule_next(schedule, now_ms, &host);) {
        struct slot *slot = &run->slots[host];
        struct exchange_plan plan = fanout->plan;
        plan.ask_pace = plan.ask_pace && !slot->gave_pace;
        if (fanout->adjust)
            fanout->adjust(fanout->context, host, &plan);
        if (fanout->report)
            report_active(fanout->report, host, true);
        slot->exchange = exchange_open(fleet, host, &plan, &handler, slot);
    }
    if (!schedule_over(schedule) && schedule->resume_at_ms > now_ms) {
        struct timeval span = clock_timeval(schedule->resume_at_ms - now_ms);
        evtimer_add(run->pause, &span);
        if (fanout->report)
            report_paused(fanout->report, schedule->resume_at_ms);
    }
}

static void on_pause_over(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    launch(context);
}

static void on_signal(void *context, int signal_number)
{
    if (!signals_is_stop(signal_number))
        return;
    struct fanout_state *run = context;
    const struct fanout *fanout = run->fanout;
    bool keep_waiting = fanout->plan.kind == EXCHANGE_START && !signals_urgent();
    halt(run, "rouse was interrupted");
    for (size_t host = 0; host < fanout->fleet->hosts.count; host++) {
        struct exchange *exchange = run->slots[host].exchange;
        if (exchange && !(keep_waiting && exchange_has_sent(exchange)))
            exchange_abandon(exchange);
    }
    if (run->schedule.active && fanout->report)
        report_interrupted(fanout->report, run->schedule.active);
}

struct fanout fanout_new(const struct fleet *fleet, const struct request *request, size_t window,
                         int64_t timeout_ms)
{
    return (struct fanout){
        .fleet = fleet,
        .plan = {EXCHANGE_ASK, request, .timeout_ms = timeout_ms},
        .rules = {.window = window, .max_fail = SCHEDULE_NO_LIMIT},
    };
}

bool fanout_run(const struct fanout *fanout)
{
    const struct fleet *fleet = fanout->fleet;
    struct fanout_state run = {
        .fanout = fanout,
        .slots = xcalloc(fleet->hosts.count, sizeof *run.slots),
        .pause = evtimer_new(fleet->base, on_pause_over, &run),
    };
    schedule_init(&run.schedule, &fanout->rules, fleet->hosts.count);
    schedule_tighten(&run.schedule, net_capacity(fleet->net), SCHEDULE_NO_LIMIT);
    for (size_t host = 0; host < fleet->hosts.count; host++) {
        run.slots[host].run = &run;
        if (fanout->left_out && fanout->left_out[host])
            schedule_leave_out(&run.schedule, host);
    }
    run.taking_part = run.schedule.waiting;

    signals_catch(fleet->base);
    signals_listen(on_signal, &run);
    if (fanout->plan.kind == EXCHANGE_START && signals_first())
        halt(&run, "rouse was interrupted");
    launch(&run);
    while (!schedule_over(&run.schedule))
        event_base_loop(fleet->base, EVLOOP_ONCE);
    signals_listen(NULL, NULL);

    for (size_t host = 0; host < fleet->hosts.count; host++) {
        if (run.schedule.places[host] != SCHEDULE_WAITING)
            continue;
        struct answer skipped = {.result.outcome = OUTCOME_SKIPPED};
        deliver(&run.slots[host], &skipped);
        answer_free(&skipped);
    }
    event_free(run.pause);
    schedule_free(&run.schedule);
    free(run.slots);
    return !run.refused || run.may_have_begun;
}
