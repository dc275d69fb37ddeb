/*
 * Taking a hold. Nobody queues on a node, so rivals settle it here: the older job keeps what it
 * has and asks again for a while, and the younger lets go. They can neither both win nor deadlock.
 */
#include "trigger/hold/hold.h"

#include <stdlib.h>

#include "common/base/clock.h"
#include "trigger/history/history.h"
#include "trigger/hold/supervise.h"
#include "trigger/output/wording.h"
#include "trigger/process/signals.h"
#include "trigger/process/status.h"
#include "trigger/rollout/fanout.h"

#define DEFAULT_TIMEOUT_MS (3 * HOUR_MS)
/* How long the older of two rivals waits for the younger to let go. */
#define CLASH_MS (5 * SECOND_MS)
/* Once it has lost, how long it still waits for answers, to report them. */
#define STRAGGLER_MS SECOND_MS
#define BACK_OFF_MS SECOND_MS
#define TELL_AFTER_MS SECOND_MS
#define TICK_MS 100

enum verdict {
    VERDICT_OPEN,
    VERDICT_WON,
    VERDICT_RIVAL,
    VERDICT_TOO_FEW,
    VERDICT_NOT_QUIET,
    VERDICT_INTERRUPTED,
};

struct attempt {
    const struct hold_plan *plan;
    const struct fleet *fleet;
    struct request request; /* the plan's, with this attempt's job */
    struct lease lease;
    struct record *record;
    int64_t began_at_ms;
    int64_t give_up_at_ms;
    int64_t clash_from_ms;
    int64_t tell_at_ms;
    bool told_rival;
    bool told_run;
    bool *passed_over; /* for each host, by the fanout under way */
    size_t refusals;   /* counted by that fanout */
};

static size_t hosts_needed(const struct attempt *attempt)
{
    size_t matched = attempt->fleet->hosts.count - attempt->lease.unmatched;
    struct share quorum = {.amount = 100, .percent = true};
    pacing_share(&attempt->plan->pacing, PACING_QUORUM, &quorum);
    size_t needed = share_at_least(quorum, matched);
    return needed ? needed : 1;
}

static enum verdict judge(struct attempt *attempt, int64_t now_ms)
{
    const struct lease *lease = &attempt->lease;
    const size_t *counts = lease->counts;
    size_t needed = hosts_needed(attempt);
    if (signals_first())
        return VERDICT_INTERRUPTED;
    if (!counts[LEASE_RIVAL])
        attempt->clash_from_ms = now_ms;
    else if (lease->must_yield || now_ms - attempt->clash_from_ms >= CLASH_MS ||
             now_ms >= attempt->give_up_at_ms)
        return VERDICT_RIVAL;
    /* Until every host has answered, a rival may be hiding, and the matched are not counted. */
    bool heard = !counts[LEASE_ASKING] && !counts[LEASE_RIVAL];
    if (heard && counts[LEASE_TAKEN] + counts[LEASE_QUIET] < needed)
        return VERDICT_TOO_FEW;
    bool out_of_time = now_ms >= attempt->give_up_at_ms;
    /* If the tool was stalled, hosts that count as quiet may have let the hold lapse. */
    if ((out_of_time || (heard && !counts[LEASE_TAKEN])) &&
        lease_good_until_ms(lease, needed) > now_ms)
        return VERDICT_WON;
    return out_of_time ? VERDICT_NOT_QUIET : VERDICT_OPEN;
}

static void wake(UNUSED evutil_socket_t fd, UNUSED short what, UNUSED void *context)
{
}

/* Runs the loop for one event, or one tick at most. */
static void run_loop_once(const struct fleet *fleet)
{
    struct event *tick = evtimer_new(fleet->base, wake, NULL);
    struct timeval span = clock_timeval(TICK_MS);
    evtimer_add(tick, &span);
    event_base_loop(fleet->base, EVLOOP_ONCE);
    event_free(tick);
}

/* Says once for each cause what is being waited for. Every host is briefly `taken` on its way. */
static void explain_wait(struct attempt *attempt, int64_t now_ms)
{
    const struct lease *lease = &attempt->lease;
    if (now_ms < attempt->tell_at_ms)
        return;
    attempt->tell_at_ms = now_ms + TICK_MS;
    size_t rivals = lease->counts[LEASE_RIVAL];
    if (rivals && !attempt->told_rival && now_ms - attempt->clash_from_ms >= TELL_AFTER_MS) {
        attempt->told_rival = true;
        console_note("another hold is in the way on %zu host%s; waiting for it to let go", rivals,
                     wording_plural(rivals));
    }
    size_t busy = 0;
    for (size_t i = 0; !rivals && !attempt->told_run && i < attempt->fleet->hosts.count; i++)
        busy += lease->hosts[i].state == LEASE_TAKEN &&
                now_ms - lease->hosts[i].confirmed_at_ms >= TELL_AFTER_MS;
    if (busy) {
        attempt->told_run = true;
        console_note("waiting for the run under way on %zu host%s", lease->counts[LEASE_TAKEN],
                     wording_plural(lease->counts[LEASE_TAKEN]));
    }
}

static enum verdict contend(struct attempt *attempt)
{
    const size_t *counts = attempt->lease.counts;
    enum verdict verdict;
    while (!(verdict = judge(attempt, clock_steady_ms()))) {
        explain_wait(attempt, clock_steady_ms());
        run_loop_once(attempt->fleet);
    }
    int64_t until_ms = clock_steady_ms() + STRAGGLER_MS;
    while (verdict == VERDICT_RIVAL && counts[LEASE_ASKING] && clock_steady_ms() < until_ms)
        run_loop_once(attempt->fleet);
    return verdict;
}

static void on_released(void *context, size_t host, struct answer *answer)
{
    struct attempt *attempt = context;
    bool gone = answer->about_job || answer->result.outcome == OUTCOME_HELD ||
                answer->result.outcome == OUTCOME_OK;
    if (gone || !attempt->lease.hosts[host].confirmed)
        return;
    if (!attempt->refusals++)
        console_note("could not release %s: %s", attempt->fleet->hosts.items[host].name,
                     answer->result.message ? answer->result.message
                                            : outcome_name(answer->result.outcome));
}

static void release_where(struct attempt *attempt, const struct request *request, bool confirmed)
{
    const struct fleet *fleet = attempt->fleet;
    for (size_t i = 0; i < fleet->hosts.count; i++) {
        const struct lease_host *host = &attempt->lease.hosts[i];
        attempt->passed_over[i] = !host->may_hold || host->confirmed != confirmed;
    }
    struct fanout fanout = fanout_new(fleet, request, attempt->plan->window, 0);
    fanout.plan.job = &attempt->lease.job;
    fanout.left_out = attempt->passed_over;
    fanout.on_answer = on_released;
    fanout.context = attempt;
    fanout_run(&fanout);
}

static void release_all(struct attempt *attempt)
{
    char *holds[] = {attempt->lease.job.text, NULL};
    lease_stop(&attempt->lease);
    /* A signal that has been acted on must not also break off the release. */
    signals_drain();
    attempt->refusals = 0;
    release_where(attempt, &(struct request){OP_RELEASE, .holds = {holds, 1}}, true);
    /* A request that is still on its way could arrive after a release, but not after a cancel. */
    release_where(attempt, &(struct request){OP_CANCEL, .job = attempt->lease.job}, false);
    for (size_t i = 0; i < attempt->fleet->hosts.count; i++)
        attempt->lease.hosts[i].may_hold = false;
    if (attempt->refusals)
        console_note("the hold on %zu host%s ends by itself within %s", attempt->refusals,
                     wording_plural(attempt->refusals), units_span(attempt->lease.for_ms).text);
}

/* Gives each host its final answer for this attempt, and records it. */
static void settle_hosts(struct attempt *attempt, enum verdict verdict)
{
    static const char *const causes[] = {
        [VERDICT_WON] = "it did not answer in time",
        [VERDICT_RIVAL] = "not held, as another hold is in the way",
        [VERDICT_TOO_FEW] = "not held, as too few of the others could be",
        [VERDICT_NOT_QUIET] = "not held, as others were not quiet in time",
        [VERDICT_INTERRUPTED] = "not held, as rouse was interrupted",
    };
    for (size_t i = 0; i < attempt->fleet->hosts.count; i++) {
        struct lease_host *host = &attempt->lease.hosts[i];
        struct answer *answer = &host->answer;
        if (host->state == LEASE_TAKEN && verdict == VERDICT_WON)
            result_set(&answer->result, OUTCOME_RUNNING, "held, but its run is still under way");
        else if (host->state == LEASE_TAKEN && verdict == VERDICT_NOT_QUIET)
            result_set(&answer->result, OUTCOME_BUSY, "not held, as its run is still under way");
        else if (host->state == LEASE_ASKING && verdict == VERDICT_WON)
            result_set(&answer->result, host->sent_now ? OUTCOME_UNKNOWN : OUTCOME_UNREACHABLE,
                       "%s", causes[verdict]);
        else if (host->state != LEASE_RIVAL && host->state != LEASE_NONE && verdict != VERDICT_WON)
            result_set(&answer->result, OUTCOME_SKIPPED, "%s", causes[verdict]);
        else if (host->state == LEASE_RIVAL && hold_is_own(attempt->fleet, answer->result.hold))
            result_set(&answer->result, answer->result.outcome,
                       "%s (your own hold, which --extend prolongs)",
                       answer->result.message ? answer->result.message : "held");
        record_answer(attempt->record, i, answer);
    }
}

static void leave_standing(struct attempt *attempt)
{
    struct lease *lease = &attempt->lease;
    const char *rouse = attempt->plan->style.invocation;
    lease_stop(lease);
    history_touch(attempt->plan->recording.state_dir, lease->job.text);
    size_t held = 0;
    for (const struct lease_host *host = lease->hosts;
         host < lease->hosts + attempt->fleet->hosts.count; host++)
        held += host->state != LEASE_NONE && host->good_until_ms > clock_steady_ms();
    if (!held) {
        console_note("the command failed, and the hold is not sure to stand on any host");
        return;
    }
    console_note("the command failed, so the hold stays on %zu host%s for up to %s more", held,
                 wording_plural(held), units_span(lease->for_ms).text);
    console_note("to try a fix: ROUSE_HOLD=%s %s run HOST", lease->job.text, rouse);
    console_note("to end it:    %s cancel %s", rouse, lease->job.text);
}

static int conclude(struct attempt *attempt, enum verdict verdict)
{
    const struct fleet *fleet = attempt->fleet;
    char *const *program = attempt->plan->argv;
    struct error error;
    struct report_plan plan = {&attempt->lease.job, .off_stdout = program != NULL,
                               .began_at_ms = attempt->began_at_ms};
    struct report *report = report_new(fleet, &attempt->plan->style, &plan, &error);
    if (verdict != VERDICT_WON)
        release_all(attempt);
    else if (!program)
        lease_stop(&attempt->lease);
    settle_hosts(attempt, verdict);
    for (size_t i = 0; i < fleet->hosts.count; i++)
        report_answer(report, i, &attempt->lease.hosts[i].answer);
    int status = report_finish(report);
    if (!program) {
        if (verdict == VERDICT_WON && !attempt->plan->style.json)
            console_note("held for %s; ROUSE_HOLD=%s passes it",
                         units_span(attempt->lease.for_ms).text, attempt->lease.job.text);
        return status;
    }
    if (verdict != VERDICT_WON) {
        console_note("the command was not run");
        return signals_first() ? STATUS_SIGNALLED + signals_first() : STATUS_HOLD_FAILED;
    }
    bool ran;
    status = supervise_command(&attempt->lease, hosts_needed(attempt), program,
                               &attempt->plan->descriptors, &ran);
    if (status != STATUS_GOOD && ran && attempt->plan->keep_on_failure)
        leave_standing(attempt);
    else
        release_all(attempt);
    return status;
}

static void on_probed(void *context, UNUSED size_t host, struct answer *answer)
{
    struct attempt *attempt = context;
    attempt->refusals += answer->result.outcome == OUTCOME_HELD;
}

/* With nothing held, watches the hosts that a rival has. Returns whether they came free in time. */
static bool back_off(struct attempt *attempt)
{
    const struct fleet *fleet = attempt->fleet;
    struct request question = attempt->request;
    question.dry_run = true;
    question.job = jobid_new();
    for (size_t i = 0; i < fleet->hosts.count; i++)
        attempt->passed_over[i] = attempt->lease.hosts[i].state != LEASE_RIVAL;
    struct fanout fanout = fanout_new(fleet, &question, attempt->plan->window, 0);
    fanout.left_out = attempt->passed_over;
    fanout.on_answer = on_probed;
    fanout.context = attempt;
    for (attempt->refusals = 1; attempt->refusals;) {
        int64_t until_ms =
            clock_steady_ms() + BACK_OFF_MS / 2 + (int64_t)(jobid_random() % BACK_OFF_MS);
        while (clock_steady_ms() < until_ms && !signals_first())
            run_loop_once(fleet);
        if (signals_first() || until_ms >= attempt->give_up_at_ms)
            break;
        attempt->refusals = 0;
        fanout_run(&fanout);
    }
    return !attempt->refusals;
}

/* Returns the exit status, or -1 for another attempt, which is another job. */
static int try_once(const struct hold_plan *plan, int64_t give_up_at_ms)
{
    const struct fleet *fleet = plan->fleet;
    struct error error;
    struct attempt attempt = {plan, fleet, plan->request, .give_up_at_ms = give_up_at_ms};
    attempt.request.job = jobid_new();
    attempt.record = recording_begin(&plan->recording, &fleet->hosts, &attempt.request,
                                     &plan->pacing, plan->argv != NULL, &error);
    if (!attempt.record) {
        console_note("%s", error.text);
        return STATUS_NOTHING_SENT;
    }
    attempt.began_at_ms = attempt.clash_from_ms = clock_steady_ms();
    attempt.passed_over = xcalloc(fleet->hosts.count, sizeof(bool));
    lease_start(&attempt.lease, fleet, &attempt.request, plan->window, attempt.record);
    enum verdict verdict = contend(&attempt);
    bool again = false;
    if (verdict == VERDICT_RIVAL && plan->waits_for_rival) {
        release_all(&attempt);
        console_note("waiting for another hold to end");
        again = back_off(&attempt);
    }
    if (again)
        settle_hosts(&attempt, verdict);
    int status = again ? -1 : conclude(&attempt, verdict);
    lease_free(&attempt.lease);
    record_close(attempt.record);
    free(attempt.passed_over);
    return status;
}

int hold_take(const struct hold_plan *plan)
{
    int64_t give_up_at_ms =
        clock_steady_ms() + (plan->timeout_ms ? plan->timeout_ms : DEFAULT_TIMEOUT_MS);
    signals_catch(plan->fleet->base);
    int status = -1;
    while (status < 0)
        status = try_once(plan, give_up_at_ms);
    return status;
}
