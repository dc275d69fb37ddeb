#include "trigger/job/sweep.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "common/protocol/wire.h"
#include "trigger/job/request.h"
#include "trigger/report/wording.h"
#include "trigger/signals.h"

struct slot {
    struct sweeping *sweeping;
    struct talk *talk;
    bool marked;    /* as sent, in the record */
    bool accepted;  /* likewise */
    bool gave_pace; /* and is not asked again */
    bool in_doubt;  /* an earlier request went unanswered */
};

struct sweeping {
    const struct sweep *sweep;
    struct pace pace;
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
    return (size_t)(slot - slot->sweeping->slots);
}

static void halt(struct sweeping *sweeping, const char *cause)
{
    if (!sweeping->halted_by)
        sweeping->halted_by = cause;
    pace_halt(&sweeping->pace);
}

static const char *why_stopped(const struct sweeping *sweeping)
{
    if (sweeping->pace.stop == PACE_CANARY_FAILED)
        return "a canary did not succeed";
    if (sweeping->pace.stop == PACE_CANARY_UNSEEN)
        return "a canary was started but not waited for; a reboot needs --wait-back";
    return sweeping->pace.stop == PACE_TOO_MANY_FAILED ? "too many hosts failed"
                                                       : sweeping->halted_by;
}

static void deliver(struct slot *slot, struct result *result)
{
    const struct sweep *sweep = slot->sweeping->sweep;
    if (slot->in_doubt && !result->about_job)
        result_set(result, OUTCOME_UNKNOWN, "contact was lost after the request left");
    else if (result->outcome == OUTCOME_SKIPPED && !result->about_job &&
             why_stopped(slot->sweeping))
        result_set(result, OUTCOME_SKIPPED, "%s", why_stopped(slot->sweeping));
    slot->sweeping->may_have_begun |= result->outcome != OUTCOME_UNMATCHED &&
                                      outcome_kind(result->outcome) != OUTCOME_KIND_NOT_RUN;
    if (sweep->on_result)
        sweep->on_result(sweep->context, host_of(slot), result);
    record_result(sweep->record, host_of(slot), result);
    if (sweep->report)
        report_result(sweep->report, host_of(slot), result);
}

static void launch(struct sweeping *sweeping);

static bool may_send(void *context)
{
    struct slot *slot = context;
    struct error error;
    if (slot->sweeping->pace.stop != PACE_GOING)
        return false;
    if (!slot->marked && !record_sent(slot->sweeping->sweep->record, host_of(slot), &error)) {
        console_note("%s", error.text);
        halt(slot->sweeping, "the job's record could not be written");
        return false;
    }
    slot->marked = true;
    return true;
}

static void on_state(void *context, const struct reply *reply)
{
    struct slot *slot = context;
    const struct sweep *sweep = slot->sweeping->sweep;
    if (!slot->accepted)
        record_accepted(sweep->record, host_of(slot), wire_flag(reply->line, "volatile"));
    slot->accepted = true;
    if (reply->type == REPLY_ACCEPTED && sweep->on_accepted)
        sweep->on_accepted(sweep->context, host_of(slot), reply->line);
    if (reply->waiting && sweep->report)
        report_waiting(sweep->report, wire_text(reply->line, "message"));
}

static void on_output(void *context, enum channel stream, const char *bytes, size_t length)
{
    struct slot *slot = context;
    if (slot->sweeping->sweep->report)
        report_output(slot->sweeping->sweep->report, host_of(slot), stream, bytes, length);
}

static void tell_pace(struct sweeping *sweeping)
{
    const struct pace_rules *rules = &sweeping->pace.rules;
    if (sweeping->told_pace)
        return;
    sweeping->told_pace = true;
    if (rules->max_fail == PACE_NO_LIMIT)
        console_note("the action sets its own pace: --parallel %zu", rules->window);
    else
        console_note("the action sets its own pace: --parallel %zu --max-fail %zu", rules->window,
                     rules->max_fail);
}

/* A slot is free again at `started`, so without a wait the window would hold nobody back. */
static bool loses_pace(const struct sweeping *sweeping, const struct reply *reply)
{
    const struct sweep *sweep = sweeping->sweep;
    bool waits =
        request_waits(sweep->plan.request) && (!reply->pace.reboots || sweep->plan.wait_back);
    return !waits && reply->pace.has_parallel &&
           sweeping->taking_part > pace_width(reply->pace.parallel, sweep->tool->hosts.count);
}

static void refuse_unpaced(struct sweeping *sweeping, const struct reply *reply)
{
    const struct sweep *sweep = sweeping->sweep;
    size_t total = sweep->tool->hosts.count;
    size_t window = pace_width(reply->pace.parallel, total);
    const char *remedy = request_waits(sweep->plan.request) ? "add --wait-back"
                         : reply->pace.reboots ? "use --wait-back instead of not waiting"
                                               : "wait for the results";
    console_note("\"%s\" goes %zu host%s at a time, but without a wait all %zu would go at once",
                 wire_text(sweep->plan.request, "action"), window, wording_plural(window),
                 sweeping->taking_part);
    console_note("%s, spread the hosts with --splay, or insist with --parallel or --yes", remedy);
    sweeping->refused = true;
    halt(sweeping, "the action's own pace cannot be kept without a wait");
    for (size_t host = 0; host < total; host++) {
        struct talk *talk = sweeping->slots[host].talk;
        if (talk && !talk_has_sent(talk))
            talk_abandon(talk);
    }
}

static void on_pace(void *context, const struct reply *reply, bool resent)
{
    struct slot *slot = context;
    struct sweeping *sweeping = slot->sweeping;
    const struct sweep *sweep = sweeping->sweep;
    size_t total = sweep->tool->hosts.count;
    slot->talk = NULL;
    slot->gave_pace = true;
    slot->marked = slot->in_doubt = resent;
    if (!resent)
        record_unsent(sweep->record, host_of(slot));
    bool window = sweep->adopt_window && reply->pace.has_parallel;
    bool max_fail = sweep->adopt_max_fail && reply->pace.has_max_fail;
    pace_tighten(&sweeping->pace, window ? pace_width(reply->pace.parallel, total) : PACE_NO_LIMIT,
                 max_fail ? pace_at_most(reply->pace.max_fail, total) : PACE_NO_LIMIT);
    if (sweep->keep_pace && !sweeping->refused && loses_pace(sweeping, reply))
        refuse_unpaced(sweeping, reply);
    if ((window || max_fail) && !sweeping->refused)
        tell_pace(sweeping);
    pace_requeue(&sweeping->pace, host_of(slot));
    if (sweep->report)
        report_active(sweep->report, host_of(slot), false);
    launch(sweeping);
}

static void on_result(void *context, struct result *result)
{
    struct slot *slot = context;
    struct sweeping *sweeping = slot->sweeping;
    slot->talk = NULL;
    deliver(slot, result);
    if (result->outcome == OUTCOME_STARTED && sweeping->told_pace && !sweeping->told_unpaced) {
        sweeping->told_unpaced = true;
        console_note("warning: hosts are started in turn, but not waited for%s",
                     request_waits(sweeping->sweep->plan.request) ? "; see --wait-back" : "");
    }
    pace_finish(&sweeping->pace, host_of(slot), result->outcome, clock_steady_ms());
    if (sweeping->pace.stop && !sweeping->halted_by && sweeping->pace.active &&
        sweeping->pace.waiting && !sweeping->told_stop) {
        sweeping->told_stop = true;
        console_note("%s: starting no more, and waiting for the hosts under way",
                     why_stopped(sweeping));
    }
    launch(sweeping);
}

static void launch(struct sweeping *sweeping)
{
    static const struct talk_handler handler = {may_send, on_state, on_output, on_pace, on_result};
    const struct sweep *sweep = sweeping->sweep;
    struct tool *tool = sweep->tool;
    struct pace *pace = &sweeping->pace;
    int64_t now_ms = clock_steady_ms();
    for (size_t host; pace_next(pace, now_ms, &host);) {
        struct slot *slot = &sweeping->slots[host];
        struct talk_plan plan = sweep->plan;
        plan.ask_pace = plan.ask_pace && !slot->gave_pace;
        if (sweep->adjust)
            sweep->adjust(sweep->context, host, &plan);
        if (sweep->report)
            report_active(sweep->report, host, true);
        slot->talk =
            talk_open(tool->base, tool->net, &tool->hosts.items[host], &plan, &handler, slot);
    }
    if (!pace_over(pace) && pace->resume_at_ms > now_ms) {
        struct timeval span = clock_timeval(pace->resume_at_ms - now_ms);
        evtimer_add(sweeping->pause, &span);
        if (sweep->report)
            report_paused(sweep->report, pace->resume_at_ms);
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
    struct sweeping *sweeping = context;
    const struct sweep *sweep = sweeping->sweep;
    bool keep_waiting = sweep->plan.kind == TALK_START && !signals_urgent();
    halt(sweeping, "rouse was interrupted");
    for (size_t host = 0; host < sweep->tool->hosts.count; host++) {
        struct talk *talk = sweeping->slots[host].talk;
        if (talk && !(keep_waiting && talk_has_sent(talk)))
            talk_abandon(talk);
    }
    if (!sweeping->pace.active)
        return;
    char *rouse = tool_command_line(sweep->tool);
    console_note("starting no more hosts, and waiting for the %zu under way",
                 sweeping->pace.active);
    console_note("Ctrl-C again leaves them running");
    console_note("to follow them: %s show %s --follow", rouse, sweep->plan.job->text);
    console_note("to stop them:   %s cancel %s", rouse, sweep->plan.job->text);
    free(rouse);
}

struct sweep sweep_new(struct tool *tool, json_t *request)
{
    struct share parallel = {.amount = SWEEP_WIDE};
    option_share(&tool->options, FLAG_PARALLEL, &parallel);
    return (struct sweep){
        .tool = tool,
        .plan = {TALK_ASK, request, .timeout_ms = option_span_ms(&tool->options, FLAG_TIMEOUT, 0)},
        .rules = {.window = pace_width(parallel, tool->hosts.count), .max_fail = PACE_NO_LIMIT},
    };
}

bool sweep_run(const struct sweep *sweep)
{
    struct tool *tool = sweep->tool;
    struct sweeping sweeping = {
        .sweep = sweep,
        .slots = xcalloc(tool->hosts.count, sizeof *sweeping.slots),
        .pause = evtimer_new(tool->base, on_pause_over, &sweeping),
    };
    pace_init(&sweeping.pace, &sweep->rules, tool->hosts.count);
    pace_tighten(&sweeping.pace, net_capacity(tool->net), PACE_NO_LIMIT);
    for (size_t host = 0; host < tool->hosts.count; host++) {
        sweeping.slots[host].sweeping = &sweeping;
        if (sweep->left_out && sweep->left_out[host])
            pace_leave_out(&sweeping.pace, host);
    }
    sweeping.taking_part = sweeping.pace.waiting;

    signals_catch(tool->base);
    signals_listen(on_signal, &sweeping);
    if (sweep->plan.kind == TALK_START && signals_first())
        halt(&sweeping, "rouse was interrupted");
    launch(&sweeping);
    while (!pace_over(&sweeping.pace))
        event_base_loop(tool->base, EVLOOP_ONCE);
    signals_listen(NULL, NULL);

    for (size_t host = 0; host < tool->hosts.count; host++) {
        if (sweeping.pace.places[host] != PACE_WAITING)
            continue;
        struct result skipped = {.outcome = OUTCOME_SKIPPED};
        deliver(&sweeping.slots[host], &skipped);
        result_free(&skipped);
    }
    event_free(sweeping.pause);
    pace_free(&sweeping.pace);
    free(sweeping.slots);
    return !sweeping.refused || sweeping.may_have_begun;
}
