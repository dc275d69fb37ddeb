#include "trigger/rollout/fanout.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "trigger/output/wording.h"
#include "trigger/process/signals.h"

struct slot {
    struct fanout_state *state;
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
    return (size_t)(slot - slot->state->slots);
}

static void halt(struct fanout_state *state, const char *cause)
{
    if (!state->halted_by)
        state->halted_by = cause;
    schedule_halt(&state->schedule);
}

static const char *why_stopped(const struct fanout_state *state)
{
    if (state->schedule.stop == SCHEDULE_CANARY_FAILED)
        return "a canary did not succeed";
    if (state->schedule.stop == SCHEDULE_CANARY_UNSEEN)
        return "a canary was started but not waited for; a reboot needs --wait-back";
    return state->schedule.stop == SCHEDULE_TOO_MANY_FAILED ? "too many hosts failed"
                                                            : state->halted_by;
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
             why_stopped(slot->state))
        result_set(&answer->result, OUTCOME_SKIPPED, "%s", why_stopped(slot->state));
    slot->state->may_have_begun |= answer->result.outcome != OUTCOME_UNMATCHED &&
                                   outcome_kind(answer->result.outcome) != OUTCOME_KIND_NOT_RUN;
    review_judge(slot->state->fanout->review, host_of(slot), answer);
    fanout_deliver(slot->state->fanout, host_of(slot), answer);
}

static void launch(struct fanout_state *state);

static bool may_send(void *context)
{
    struct slot *slot = context;
    struct error error;
    if (slot->state->schedule.stop != SCHEDULE_GOING)
        return false;
    if (!slot->marked && !record_sent(slot->state->fanout->record, host_of(slot), &error)) {
        console_note("%s", error.text);
        halt(slot->state, "the job's record could not be written");
        return false;
    }
    slot->marked = true;
    return true;
}

static void on_state(void *context, const struct reply *reply)
{
    struct slot *slot = context;
    const struct fanout *fanout = slot->state->fanout;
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
    if (slot->state->fanout->report)
        report_output(slot->state->fanout->report, host_of(slot), stream, bytes, length);
}

static void on_log(void *context, const struct log_entry *entry)
{
    const struct slot *slot = context;
    const struct fanout *fanout = slot->state->fanout;
    fanout->on_log(fanout->context, host_of(slot), entry);
}

/* reply_parse() has checked the text. */
static struct share share_in(const char *text)
{
    struct share share = {0};
    struct error unused;
    units_share(text, &share, &unused);
    return share;
}

static void tell_pace(struct fanout_state *state)
{
    const struct schedule_rules *rules = &state->schedule.rules;
    if (state->told_pace)
        return;
    state->told_pace = true;
    if (rules->max_fail == SCHEDULE_NO_LIMIT)
        console_note("the action sets its own pace: --parallel %zu", rules->window);
    else
        console_note("the action sets its own pace: --parallel %zu --max-fail %zu", rules->window,
                     rules->max_fail);
}

/* A slot is free again at `started`, so without a wait the window would hold nobody back. */
static bool would_exceed_pace(const struct fanout_state *state, const struct reply *reply)
{
    const struct fanout *fanout = state->fanout;
    bool waits = request_waits(fanout->plan.request) && (!reply->reboots || fanout->plan.wait_back);
    return !waits && reply->parallel &&
           state->taking_part > share_width(share_in(reply->parallel), fanout->fleet->hosts.count);
}

static void refuse_unpaced(struct fanout_state *state, const struct reply *reply)
{
    const struct fanout *fanout = state->fanout;
    size_t total = fanout->fleet->hosts.count;
    size_t window = share_width(share_in(reply->parallel), total);
    const char *remedy = request_waits(fanout->plan.request) ? "add --wait-back"
                         : reply->reboots ? "use --wait-back instead of not waiting"
                                          : "wait for the results";
    console_note("\"%s\" goes %zu host%s at a time, but without a wait all %zu would go at once",
                 fanout->plan.request->action, window, wording_plural(window), state->taking_part);
    console_note("%s, spread the hosts with --splay, or insist with --parallel or --yes", remedy);
    state->refused = true;
    halt(state, "the action's own pace cannot be kept without a wait");
    for (size_t host = 0; host < total; host++) {
        struct exchange *exchange = state->slots[host].exchange;
        if (exchange && !exchange_has_sent(exchange))
            exchange_abandon(exchange);
    }
}

static void on_pace(void *context, const struct reply *reply, bool resent)
{
    struct slot *slot = context;
    struct fanout_state *state = slot->state;
    const struct fanout *fanout = state->fanout;
    size_t total = fanout->fleet->hosts.count;
    slot->exchange = NULL;
    slot->gave_pace = true;
    slot->marked = slot->in_doubt = resent;
    if (!resent)
        record_unsent(fanout->record, host_of(slot));
    bool window = fanout->adopt_window && reply->parallel;
    bool max_fail = fanout->adopt_max_fail && reply->max_fail;
    schedule_tighten(&state->schedule,
                     window ? share_width(share_in(reply->parallel), total) : SCHEDULE_NO_LIMIT,
                     max_fail ? share_at_most(share_in(reply->max_fail), total)
                              : SCHEDULE_NO_LIMIT);
    if (fanout->keep_pace && !state->refused && would_exceed_pace(state, reply))
        refuse_unpaced(state, reply);
    if ((window || max_fail) && !state->refused)
        tell_pace(state);
    schedule_requeue(&state->schedule, host_of(slot));
    if (fanout->report)
        report_active(fanout->report, host_of(slot), false);
    launch(state);
}

static void on_answer(void *context, struct answer *answer)
{
    struct slot *slot = context;
    struct fanout_state *state = slot->state;
    slot->exchange = NULL;
    deliver(slot, answer);
    if (answer->result.outcome == OUTCOME_STARTED && state->told_pace && !state->told_unpaced) {
        state->told_unpaced = true;
        console_note("warning: hosts are started in turn, but not waited for%s",
                     request_waits(state->fanout->plan.request) ? "; see --wait-back" : "");
    }
    schedule_finish(&state->schedule, host_of(slot), answer->result.outcome, clock_steady_ms());
    if (state->schedule.stop && !state->halted_by && state->schedule.active &&
        state->schedule.waiting && !state->told_stop) {
        state->told_stop = true;
        console_note("%s: starting no more, and waiting for the hosts under way",
                     why_stopped(state));
    }
    launch(state);
}

static void launch(struct fanout_state *state)
{
    static const struct exchange_handler handler = {may_send, on_state,  on_output,
                                                    on_pace,  on_answer, on_log};
    const struct fanout *fanout = state->fanout;
    const struct fleet *fleet = fanout->fleet;
    struct schedule *schedule = &state->schedule;
    int64_t now_ms = clock_steady_ms();
    for (size_t host; schedule_next(schedule, now_ms, &host);) {
        struct slot *slot = &state->slots[host];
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
        evtimer_add(state->pause, &span);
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
    struct fanout_state *state = context;
    const struct fanout *fanout = state->fanout;
    bool keep_waiting = fanout->plan.kind == EXCHANGE_START && !signals_urgent();
    halt(state, "rouse was interrupted");
    for (size_t host = 0; host < fanout->fleet->hosts.count; host++) {
        struct exchange *exchange = state->slots[host].exchange;
        if (exchange && !(keep_waiting && exchange_has_sent(exchange)))
            exchange_abandon(exchange);
    }
    if (state->schedule.active && fanout->report)
        report_interrupted(fanout->report, state->schedule.active);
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

/* Returns whether the host has had its answer, because its preview rules out a run. */
static bool answer_from_review(const struct fanout *fanout, size_t host)
{
    struct answer answer = {0};
    bool excluded = fanout->review && review_excludes(fanout->review, host, &answer);
    if (excluded)
        fanout_deliver(fanout, host, &answer);
    answer_free(&answer);
    return excluded;
}

bool fanout_run(const struct fanout *fanout)
{
    const struct fleet *fleet = fanout->fleet;
    struct fanout_state state = {
        .fanout = fanout,
        .slots = xcalloc(fleet->hosts.count, sizeof *state.slots),
        .pause = evtimer_new(fleet->base, on_pause_over, &state),
    };
    schedule_init(&state.schedule, &fanout->rules, fleet->hosts.count);
    schedule_tighten(&state.schedule, net_capacity(fleet->net), SCHEDULE_NO_LIMIT);
    for (size_t host = 0; host < fleet->hosts.count; host++) {
        state.slots[host].state = &state;
        if ((fanout->left_out && fanout->left_out[host]) || answer_from_review(fanout, host))
            schedule_leave_out(&state.schedule, host);
    }
    state.taking_part = state.schedule.waiting;

    signals_catch(fleet->base);
    signals_listen(on_signal, &state);
    if ((fanout->plan.kind == EXCHANGE_START || fanout->follows_up) && signals_first())
        halt(&state, "rouse was interrupted");
    launch(&state);
    while (!schedule_over(&state.schedule))
        event_base_loop(fleet->base, EVLOOP_ONCE);
    signals_listen(NULL, NULL);

    for (size_t host = 0; host < fleet->hosts.count; host++) {
        if (state.schedule.places[host] != SCHEDULE_WAITING)
            continue;
        struct answer skipped = {.result.outcome = OUTCOME_SKIPPED};
        deliver(&state.slots[host], &skipped);
        answer_free(&skipped);
    }
    event_free(state.pause);
    schedule_free(&state.schedule);
    free(state.slots);
    return !state.refused || state.may_have_begun;
}
