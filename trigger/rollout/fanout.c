#include "trigger/rollout/fanout.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "trigger/output/wording.h"
#include "trigger/process/signals.h"
#include "trigger/rollout/absent.h"

#define TRIPS_FOR_A_HOST 3
#define HOSTS_IN_A_MS 4 /* about what one core can do on repeat contact */
/* How soon a roll-out that only waits notices `rouse pause`. */
#define PAUSE_POLL_MS 200

struct slot {
    struct fanout_state *state;
    struct steps *steps;
    bool marked;    /* the record says that it was sent */
    bool accepted;  /* the record says that it was accepted */
    bool gave_pace; /* and is not asked again */
    bool in_doubt;  /* an earlier request went unanswered */
};

struct fanout_state {
    const struct fanout *fanout;
    struct schedule schedule;
    struct slot *slots;
    struct event *batch_timer;
    struct absent *absent; /* NULL without --keep-trying */
    size_t taking_part;
    const char *halted_by;
    bool refused; /* by `keep_pace` */
    bool may_have_begun;
    bool told_stop;
    bool told_pace;
    bool told_unpaced;
    bool told_absent;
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

/* For a halt that says nothing against the job. */
static void suspend(struct fanout_state *state, const char *cause)
{
    if (state->schedule.stop == SCHEDULE_GOING && state->fanout->report &&
        state->fanout->plan.kind == EXCHANGE_START)
        report_resumable(state->fanout->report);
    halt(state, cause);
}

static bool is_going(struct fanout_state *state)
{
    if (state->schedule.stop == SCHEDULE_GOING && record_is_paused(state->fanout->record)) {
        suspend(state, "the roll-out was paused");
        console_note("paused: starting no more hosts%s",
                     state->schedule.active ? ", and waiting for those under way" : "");
    }
    return state->schedule.stop == SCHEDULE_GOING;
}

static void interrupt_all(struct fanout_state *state, bool at_once)
{
    for (size_t host = 0; host < state->fanout->fleet->hosts.count; host++)
        if (state->slots[host].steps)
            steps_interrupt(state->slots[host].steps, at_once);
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
    fanout_deliver(slot->state->fanout, host_of(slot), answer);
}

static void launch(struct fanout_state *state);

static bool may_begin(void *context)
{
    const struct slot *slot = context;
    return is_going(slot->state);
}

static bool may_send(void *context, uint64_t instance)
{
    struct slot *slot = context;
    struct error error;
    if (!is_going(slot->state))
        return false;
    if (!slot->marked &&
        !record_sent(slot->state->fanout->record, host_of(slot), instance, &error)) {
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
    struct error unused;
    /* A host that is only followed was sent nothing, and must not pass for one that never ran. */
    if (!slot->marked)
        slot->marked = record_sent(fanout->record, host_of(slot),
                                   fanout->fleet->hosts.items[host_of(slot)].instance, &unused);
    if (!slot->accepted && slot->marked)
        record_accepted(fanout->record, host_of(slot), reply->is_volatile);
    slot->accepted = true;
    if (reply->type == REPLY_ACCEPTED && fanout->on_accepted)
        fanout->on_accepted(fanout->context, host_of(slot), reply);
    if ((reply->state == PROGRESS_WAITING || fanout->plan.request->op == OP_DISABLE) &&
        fanout->report)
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
    const struct exchange_plan *plan = &fanout->plan;
    bool waits = request_waits(plan->request) &&
                 (!reply->reboots || plan->wait_back || plan->waits_if_reboots);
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
    interrupt_all(state, false);
}

static bool on_pace(void *context, const struct reply *reply, bool resent)
{
    struct slot *slot = context;
    struct fanout_state *state = slot->state;
    const struct fanout *fanout = state->fanout;
    size_t total = fanout->fleet->hosts.count;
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
    return state->schedule.active <= state->schedule.rules.window;
}

static void on_slot_given_up(void *context)
{
    struct slot *slot = context;
    struct fanout_state *state = slot->state;
    slot->steps = NULL;
    schedule_requeue(&state->schedule, host_of(slot));
    if (state->fanout->report)
        report_active(state->fanout->report, host_of(slot), false);
    launch(state);
}

static void on_back(void *context, size_t host)
{
    struct fanout_state *state = context;
    schedule_requeue(&state->schedule, host);
    launch(state);
}

static void on_given_up(void *context, size_t host, struct answer *answer)
{
    struct fanout_state *state = context;
    schedule_leave_out(&state->schedule, host);
    deliver(&state->slots[host], answer);
}

static bool try_again_later(struct slot *slot, const struct answer *answer)
{
    struct fanout_state *state = slot->state;
    if (!state->absent || answer->result.outcome != OUTCOME_UNREACHABLE || slot->in_doubt ||
        !absent_add(state->absent, host_of(slot), answer))
        return false;
    if (slot->marked)
        record_unsent(state->fanout->record, host_of(slot));
    slot->marked = false;
    schedule_mark_absent(&state->schedule, host_of(slot));
    if (state->fanout->report)
        report_active(state->fanout->report, host_of(slot), false);
    launch(state);
    return true;
}

static void on_answer(void *context, struct answer *answer)
{
    struct slot *slot = context;
    struct fanout_state *state = slot->state;
    slot->steps = NULL;
    if (try_again_later(slot, answer))
        return;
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

static enum entry_point entry_of(const struct fanout *fanout, size_t host)
{
    return fanout->entries ? fanout->entries[host] : ENTRY_NEW;
}

static void begin_host(struct fanout_state *state, size_t host)
{
    static const struct steps_handler handler = {may_begin, may_send,         on_state,  on_output,
                                                 on_pace,   on_slot_given_up, on_answer, on_log};
    const struct fanout *fanout = state->fanout;
    struct slot *slot = &state->slots[host];
    struct steps_plan plan = {fanout->plan, fanout->gates, entry_of(fanout, host),
                              .review = fanout->review,
                              .resumed = fanout->earlier_outcomes != NULL};
    plan.job.ask_pace = plan.job.ask_pace && !slot->gave_pace;
    if (fanout->adjust)
        fanout->adjust(fanout->context, host, &plan.job);
    if (fanout->report)
        report_active(fanout->report, host, true);
    slot->steps = steps_begin(fanout->fleet, host, &plan, &handler, slot);
}

static void launch(struct fanout_state *state)
{
    struct schedule *schedule = &state->schedule;
    int64_t now_ms = clock_steady_ms();
    for (size_t host; schedule_next(schedule, now_ms, &host);)
        begin_host(state, host);
    if (!schedule_over(schedule) && schedule->waiting && schedule->resume_at_ms > now_ms) {
        struct timeval span = clock_timeval(schedule->resume_at_ms - now_ms);
        evtimer_add(state->batch_timer, &span);
        if (state->fanout->report)
            report_paused(state->fanout->report, schedule->resume_at_ms);
    }
    if (!schedule_over(schedule) && !schedule->active && !schedule->waiting &&
        !state->told_absent) {
        state->told_absent = true;
        console_note("still trying %zu unreachable host%s, for up to %s", schedule->absent,
                     wording_plural(schedule->absent),
                     units_span(state->fanout->keep_trying_ms).text);
    }
}

static void on_batch_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    launch(context);
}

static void on_pause_poll(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    is_going(context);
}

static void on_signal(void *context, int signal_number)
{
    if (!signals_is_stop(signal_number))
        return;
    struct fanout_state *state = context;
    const struct fanout *fanout = state->fanout;
    bool at_once = fanout->plan.kind != EXCHANGE_START || signals_urgent();
    suspend(state, "rouse was interrupted");
    interrupt_all(state, at_once);
    if (state->schedule.active && at_once)
        console_note("waiting for the hooks of %zu host%s", state->schedule.active,
                     wording_plural(state->schedule.active));
    else if (state->schedule.active && fanout->report)
        report_interrupted(fanout->report, state->schedule.active);
}

/* No host is active, so nothing is held up while the person thinks. */
static void confirm_next_stage(struct fanout_state *state)
{
    struct schedule *schedule = &state->schedule;
    struct report *report = state->fanout->report;
    if (!is_going(state))
        return;
    size_t batch = schedule->rules.batch;
    size_t next = batch && batch < schedule->waiting ? batch : schedule->waiting;
    if (report && report_confirm(report, next))
        schedule_confirm(schedule);
    else
        suspend(state, signals_first() ? "rouse was interrupted" : "it was not confirmed");
    if (is_going(state))
        launch(state);
}

/* Shares the connections between the window and the hosts that are absent. */
static void limit_connections(struct fanout_state *state)
{
    static const struct absent_handler handler = {on_back, on_given_up};
    const struct fanout *fanout = state->fanout;
    size_t capacity = net_capacity(fanout->fleet->net);
    if (fanout->keep_trying_ms) {
        size_t for_absent = capacity / 2 < FANOUT_WIDE ? (capacity + 1) / 2 : FANOUT_WIDE;
        state->absent =
            absent_new(fanout->fleet, fanout->keep_trying_ms, for_absent, &handler, state);
        capacity = capacity > for_absent ? capacity - for_absent : 1;
    }
    schedule_tighten(&state->schedule, capacity, SCHEDULE_NO_LIMIT);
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

static void enlist_hosts(struct fanout_state *state)
{
    const struct fanout *fanout = state->fanout;
    for (size_t host = 0; host < fanout->fleet->hosts.count; host++) {
        state->slots[host].state = state;
        if (fanout->left_out && fanout->left_out[host]) {
            schedule_leave_out(&state->schedule, host);
            if (fanout->earlier_outcomes)
                schedule_count_failure(&state->schedule, fanout->earlier_outcomes[host]);
        } else if (entry_of(fanout, host) == ENTRY_UNDER_WAY) {
            schedule_take(&state->schedule, host);
            begin_host(state, host);
        } else if (answer_from_review(fanout, host)) {
            schedule_leave_out(&state->schedule, host);
        }
    }
    state->taking_part = state->schedule.waiting;
}

/* Across a slow network, a window of FANOUT_WIDE would leave the tool mostly waiting. */
static void widen_for_distance(struct fanout_state *state)
{
    const struct net *net = state->fanout->fleet->net;
    size_t window = (size_t)net_round_trip_ms(net) * TRIPS_FOR_A_HOST * HOSTS_IN_A_MS;
    size_t most = net_capacity(net) < FANOUT_WIDEST ? net_capacity(net) : FANOUT_WIDEST;
    if (schedule_widen(&state->schedule, window < most ? window : most))
        launch(state);
}

static void run_to_the_end(struct fanout_state *state)
{
    struct event_base *base = state->fanout->fleet->base;
    struct event *pause_poll = event_new(base, -1, EV_PERSIST, on_pause_poll, state);
    struct timeval span = clock_timeval(PAUSE_POLL_MS);
    if (state->fanout->record)
        event_add(pause_poll, &span);
    launch(state);
    while (!schedule_over(&state->schedule)) {
        if (schedule_needs_confirming(&state->schedule, clock_steady_ms()))
            confirm_next_stage(state);
        else
            event_base_loop(base, EVLOOP_ONCE);
        if (state->fanout->may_widen)
            widen_for_distance(state);
    }
    event_free(pause_poll);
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
    struct fanout_state state = {
        .fanout = fanout,
        .slots = xcalloc(fleet->hosts.count, sizeof *state.slots),
        .batch_timer = evtimer_new(fleet->base, on_batch_timer, &state),
    };
    schedule_init(&state.schedule, &fanout->rules, fleet->hosts.count);
    limit_connections(&state);
    enlist_hosts(&state);
    if (fanout->halted_by)
        halt(&state, fanout->halted_by);

    signals_catch(fleet->base);
    signals_listen(on_signal, &state);
    if ((fanout->plan.kind == EXCHANGE_START || fanout->follows_up) && signals_first())
        suspend(&state, "rouse was interrupted");
    run_to_the_end(&state);
    signals_listen(NULL, NULL);

    if (state.absent)
        absent_end(state.absent);
    for (size_t host = 0; host < fleet->hosts.count; host++) {
        if (state.schedule.places[host] != SCHEDULE_WAITING)
            continue;
        struct answer skipped = {.result.outcome = OUTCOME_SKIPPED};
        deliver(&state.slots[host], &skipped);
        answer_free(&skipped);
    }
    event_free(state.batch_timer);
    schedule_free(&state.schedule);
    free(state.slots);
    return !state.refused || state.may_have_begun;
}
