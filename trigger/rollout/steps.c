#include "trigger/rollout/steps.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/units.h"
#include "common/protocol/wire.h"
#include "trigger/output/wording.h"
#include "trigger/rollout/hook.h"

#define CHECK_PAUSE_FIRST_MS INT64_C(100)
#define CHECK_PAUSE_LONGEST_MS (2 * SECOND_MS)
/* What the last try of a check gets, when --check-for is all but over. */
#define CHECK_LAST_TRY_MS (5 * SECOND_MS)

enum step {
    STEP_SETTLE_FIRST, /* for a retry of a retry: nodes note retries in the first job's record */
    STEP_SETTLE_EARLIER,
    STEP_DRY_RUN,
    STEP_DRY_RUN_CHECK,
    STEP_BEFORE,
    STEP_JOB,
    STEP_LOOK, /* whether a node with 1.0.0 that said `denied` has another caller's copy */
    STEP_CHECK,
    STEP_AFTER,
    STEP_TELL_NODE,
};

struct steps {
    const struct fleet *fleet;
    size_t host;
    struct steps_plan plan;
    const struct steps_handler *handler;
    void *context;

    enum step step;
    struct exchange *exchange; /* at most one of these three is under way */
    struct hook *hook;
    struct event *check_timer;
    struct request question; /* of any exchange but the job's; it borrows all */
    bool found;              /* the node has the job that it was asked about */
    bool interrupted;
    bool leaving; /* nothing but --after is waited for */

    bool owes_after;
    bool gives_up_slot;
    bool node_awaits_gates;        /* it has the job as one with gates, and has not been told */
    enum gates_outcome gates_were; /* as the node says, when another process kept them */
    bool gate_failed;
    int64_t check_until_ms;
    int64_t check_pause_ms;
    struct answer answer;
};

static void open_exchange(struct steps *steps, enum step step, const struct exchange_plan *plan);

bool gates_exist(const struct gates *gates)
{
    return gates->before || gates->after || gates->check;
}

static bool has_succeeded(const struct answer *answer)
{
    return answer->result.outcome == OUTCOME_OK || answer->result.outcome == OUTCOME_CHANGED;
}

static bool may_be_running(const struct answer *answer)
{
    enum outcome outcome = answer->result.outcome;
    return outcome_kind(outcome) == OUTCOME_KIND_OPEN || outcome == OUTCOME_STARTED;
}

/* Whether asking again could only bring the same refusal. */
static bool is_refusal(const struct answer *answer)
{
    return answer->result.outcome == OUTCOME_DENIED || answer->result.outcome == OUTCOME_INVALID;
}

static void keep_answer(struct steps *steps, struct answer *answer)
{
    answer_free(&steps->answer);
    steps->answer = *answer;
    *answer = (struct answer){0};
}

static void finish(struct steps *steps)
{
    struct steps ended = *steps;
    if (steps->check_timer)
        event_free(steps->check_timer);
    free(steps);
    if (ended.gives_up_slot && !ended.gate_failed)
        ended.handler->on_slot_given_up(ended.context);
    else
        ended.handler->on_answer(ended.context, &ended.answer);
    answer_free(&ended.answer);
}

/* Sends `question`, which is no part of the job itself. */
static void ask(struct steps *steps, enum step step, enum exchange_kind kind, int64_t timeout_ms)
{
    const struct request *question = &steps->question;
    open_exchange(steps, step,
                  &(struct exchange_plan){kind, question,
                                          question->job.text[0] ? &question->job : NULL, timeout_ms,
                                          .settle = question->settle});
}

static void ask_about(struct steps *steps, enum step step, struct request question)
{
    question.op = OP_SHOW;
    question.reason = steps->plan.job.request->reason;
    steps->question = question;
    ask(steps, step, EXCHANGE_REVISIT, MINUTE_MS);
}

static void tell_node(struct steps *steps)
{
    bool is_over = !may_be_running(&steps->answer) && !steps->answer.provisional;
    if (!steps->node_awaits_gates || !is_over || steps->leaving) {
        finish(steps);
        return;
    }
    ask_about(steps, STEP_TELL_NODE,
              (struct request){.job = *steps->plan.job.job,
                               .gates = steps->gate_failed ? GATES_FAILED : GATES_PASSED});
}

/* What a gate printed becomes part of the host's output, as it says why the host failed. */
static void add_output(struct steps *steps, const char *bytes, size_t length)
{
    if (!length)
        return;
    spool_add(&steps->answer.output[OUTPUT_STDERR], bytes, length);
    steps->handler->on_output(steps->context, OUTPUT_STDERR, bytes, length);
}

static void fail_gate(struct steps *steps, const char *flag, const char *failure)
{
    struct result *result = &steps->answer.result;
    /* While the job may be running, `failed` would let a retry run it a second time. */
    bool open = may_be_running(&steps->answer);
    steps->gate_failed = true;
    if (has_succeeded(&steps->answer) || (result->outcome == OUTCOME_SKIPPED && !result->message))
        result_set(result, OUTCOME_FAILED, "%s %s", flag, failure);
    else
        result_set(result, open ? OUTCOME_UNKNOWN : OUTCOME_FAILED, "%s; then %s %s",
                   result->message ? result->message : outcome_name(result->outcome), flag,
                   failure);
}

static void show_hook_output(const struct steps *steps, const char *flag,
                             const struct buffer *output)
{
    const char *name = steps->fleet->hosts.items[steps->host].name;
    for (size_t at = 0, length; at < output->length; at += length + 1) {
        const char *line = output->data + at;
        length = strcspn(line, "\n");
        console_note("%s: %s: %.*s", name, flag, (int)length, line);
    }
}

static void take_hook_result(struct steps *steps, const char *flag, const char *failure,
                             const struct buffer *output)
{
    steps->hook = NULL;
    if (!failure) {
        show_hook_output(steps, flag, output);
        return;
    }
    fail_gate(steps, flag, failure);
    add_output(steps, output->data, output->length);
}

static void start_hook(struct steps *steps, enum step step, hook_handler *handler)
{
    const struct gates *gates = &steps->plan.gates;
    struct hook_setup setup = {
        .command = step == STEP_BEFORE ? gates->before : gates->after,
        .directory = gates->directory,
        .host = steps->fleet->hosts.items[steps->host].name,
        .job = steps->plan.job.job->text,
        .outcome = step == STEP_AFTER ? outcome_name(steps->answer.result.outcome) : NULL,
        .timeout_ms = gates->hook_timeout_ms,
        .descriptors = gates->descriptors,
    };
    steps->step = step;
    steps->hook = hook_start(steps->fleet->base, &setup, handler, steps);
}

static void on_after_ended(void *context, const char *failure, const struct buffer *output)
{
    take_hook_result(context, "--after", failure, output);
    tell_node(context);
}

/* Every path ends here, once `answer` is what became of the job and its check. */
static void conclude(struct steps *steps)
{
    if (steps->owes_after && steps->plan.gates.after)
        start_hook(steps, STEP_AFTER, on_after_ended);
    else
        tell_node(steps);
}

static void leave_unchecked(struct steps *steps)
{
    result_set(&steps->answer.result, OUTCOME_RUNNING,
               "the job has ended, but --check had not passed when rouse stopped waiting");
    conclude(steps);
}

static void try_check(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
    struct steps *steps = context;
    int64_t left_ms = steps->check_until_ms - clock_steady_ms();
    steps->question = *steps->plan.gates.check;
    steps->question.job = jobid_new();
    ask(steps, STEP_CHECK, EXCHANGE_START,
        left_ms > CHECK_LAST_TRY_MS ? left_ms : CHECK_LAST_TRY_MS);
}

static void fail_check(struct steps *steps, const struct answer *answer)
{
    char *detail = wording_detail(answer);
    char *failure = xasprintf("did not pass within %s (%s%s%s)",
                              units_span(steps->plan.gates.check_for_ms).text,
                              outcome_name(answer->result.outcome), *detail ? ": " : "", detail);
    fail_gate(steps, "--check", failure);
    for (int stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        for (struct spool_reader reader = {.spool = &answer->output[stream]}; spool_read(&reader);)
            add_output(steps, reader.piece, reader.length);
    free(failure);
    free(detail);
    conclude(steps);
}

static void take_check(struct steps *steps, const struct answer *answer)
{
    int64_t left_ms = steps->check_until_ms - clock_steady_ms();
    if (has_succeeded(answer)) {
        conclude(steps);
    } else if (steps->leaving) {
        leave_unchecked(steps);
    } else if (left_ms <= 0) {
        fail_check(steps, answer);
    } else {
        int64_t pause_ms = steps->check_pause_ms;
        struct timeval span = clock_timeval(pause_ms < left_ms ? pause_ms : left_ms);
        evtimer_add(steps->check_timer, &span);
        steps->check_pause_ms =
            2 * pause_ms < CHECK_PAUSE_LONGEST_MS ? 2 * pause_ms : CHECK_PAUSE_LONGEST_MS;
    }
}

static void begin_check(struct steps *steps)
{
    steps->check_until_ms = clock_steady_ms() + steps->plan.gates.check_for_ms;
    steps->check_pause_ms = CHECK_PAUSE_FIRST_MS;
    steps->check_timer = evtimer_new(steps->fleet->base, try_check, steps);
    try_check(-1, EV_TIMEOUT, steps);
}

static void follow_job(struct steps *steps)
{
    steps->plan.job.follows = true;
    /* Whoever started it ran --before, and may not be there to run --after. */
    steps->owes_after |= steps->gates_were == GATES_UNSAID;
    open_exchange(steps, STEP_JOB, &steps->plan.job);
}

/* Keeps the answer. A node with 1.0.0 refuses to let a second caller join a job. */
static bool look_behind_denial(struct steps *steps, struct answer *answer)
{
    bool in_doubt = steps->plan.resumed && !steps->leaving && !steps->plan.job.follows &&
                    answer->result.outcome == OUTCOME_DENIED &&
                    answer->revision == WIRE_REVISION_FIRST;
    keep_answer(steps, answer);
    if (in_doubt)
        ask_about(steps, STEP_LOOK, (struct request){.job = *steps->plan.job.job});
    return in_doubt;
}

static void take_job(struct steps *steps, struct answer *answer)
{
    if (look_behind_denial(steps, answer))
        return;
    review_judge(steps->plan.review, steps->host, &steps->answer);
    bool succeeded = has_succeeded(&steps->answer);
    if (succeeded && steps->gates_were == GATES_FAILED)
        result_set(&steps->answer.result, OUTCOME_FAILED, STEPS_GATE_FAILED_ELSEWHERE);
    if (succeeded && steps->plan.gates.check && steps->gates_were == GATES_UNSAID)
        begin_check(steps);
    else
        conclude(steps);
}

static void on_before_ended(void *context, const char *failure, const struct buffer *output)
{
    struct steps *steps = context;
    take_hook_result(steps, "--before", steps->leaving ? NULL : failure, output);
    if (failure || steps->interrupted)
        conclude(steps);
    else
        open_exchange(steps, STEP_JOB, &steps->plan.job);
}

static void begin_job(struct steps *steps)
{
    if (!steps->handler->may_begin(steps->context)) {
        conclude(steps);
        return;
    }
    steps->owes_after = true;
    if (steps->plan.gates.before)
        start_hook(steps, STEP_BEFORE, on_before_ended);
    else
        open_exchange(steps, STEP_JOB, &steps->plan.job);
}

/* The job was not sent, so whatever became of the question, it has not run. */
static void turn_back(struct steps *steps, struct answer *answer)
{
    if (outcome_kind(answer->result.outcome) == OUTCOME_KIND_OPEN && !answer->result.pruned)
        answer->result.outcome = OUTCOME_UNREACHABLE;
    answer->op = OP_START;
    if (!look_behind_denial(steps, answer))
        conclude(steps);
}

static void dry_run(struct steps *steps, enum step step, const struct request *request)
{
    steps->question = *request;
    steps->question.dry_run = true;
    steps->question.wait = MAYBE_FALSE;
    ask(steps, step, EXCHANGE_ASK, 0);
}

static void take_dry_run(struct steps *steps, struct answer *answer)
{
    if (steps->found)
        follow_job(steps);
    else if (answer->result.outcome != OUTCOME_OK || answer->result.retried_as.text[0])
        turn_back(steps, answer);
    else if (steps->plan.gates.check)
        dry_run(steps, STEP_DRY_RUN_CHECK, steps->plan.gates.check);
    else
        begin_job(steps);
}

/* A mistyped check must not cost a restart. */
static void take_dry_run_of_check(struct steps *steps, const struct answer *answer)
{
    if (!is_refusal(answer)) {
        begin_job(steps);
        return;
    }
    result_set(&steps->answer.result, answer->result.outcome, "--check: %s",
               answer->result.message ? answer->result.message : "the node refuses it");
    conclude(steps);
}

static void begin_afresh(struct steps *steps)
{
    if (gates_exist(&steps->plan.gates))
        dry_run(steps, STEP_DRY_RUN, steps->plan.job.request);
    else
        open_exchange(steps, STEP_JOB, &steps->plan.job);
}

static void take_settlement(struct steps *steps, struct answer *answer)
{
    struct result *result = &steps->answer.result;
    const struct jobid *earlier = &steps->question.job;
    bool open = may_be_running(answer);
    if (!answer->about_job && !answer->result.missing) {
        turn_back(steps, answer);
    } else if (steps->found && (open || (has_succeeded(answer) && steps->node_awaits_gates))) {
        steps->node_awaits_gates = false;
        result_set(result, OUTCOME_BUSY, "job %s is under way here", earlier->text);
        conclude(steps);
    } else if (steps->found && has_succeeded(answer) && steps->gates_were != GATES_FAILED) {
        result_set(result, OUTCOME_OK, "job %s has done it here meanwhile", earlier->text);
        conclude(steps);
    } else {
        steps->node_awaits_gates = false;
        steps->gates_were = GATES_UNSAID;
        begin_afresh(steps);
    }
}

static void settle(struct steps *steps, enum step step, const char *id)
{
    struct request question = {.settle = true};
    jobid_parse(id, &question.job);
    ask_about(steps, step, question);
}

static void begin_settled(struct steps *steps)
{
    const struct strlist *earlier = &steps->plan.job.request->retry_of;
    steps->node_awaits_gates = false;
    steps->gates_were = GATES_UNSAID;
    if (steps->plan.entry == ENTRY_UNSETTLED)
        settle(steps, STEP_SETTLE_EARLIER, earlier->items[earlier->count - 1]);
    else
        begin_afresh(steps);
}

static bool is_preparing(const struct steps *steps)
{
    return steps->step < STEP_BEFORE;
}

static void on_answer(void *context, struct answer *answer)
{
    struct steps *steps = context;
    steps->exchange = NULL;
    if (is_preparing(steps) && steps->interrupted) {
        finish(steps);
        return;
    }
    switch (steps->step) {
    case STEP_SETTLE_FIRST:
        if (answer->result.outcome == OUTCOME_UNREACHABLE)
            turn_back(steps, answer);
        else
            begin_settled(steps);
        break;
    case STEP_SETTLE_EARLIER:
        take_settlement(steps, answer);
        break;
    case STEP_DRY_RUN:
        take_dry_run(steps, answer);
        break;
    case STEP_DRY_RUN_CHECK:
        take_dry_run_of_check(steps, answer);
        break;
    case STEP_JOB:
        take_job(steps, answer);
        break;
    case STEP_LOOK:
        (steps->found && !steps->leaving ? follow_job : conclude)(steps);
        break;
    case STEP_CHECK:
        take_check(steps, answer);
        break;
    default: /* if the node could not be told, a resume only repeats the check and --after */
        finish(steps);
    }
}

static bool may_send(void *context, uint64_t instance)
{
    const struct steps *steps = context;
    return steps->step != STEP_JOB || steps->handler->may_send(steps->context, instance);
}

static void on_state(void *context, const struct reply *reply)
{
    struct steps *steps = context;
    if (reply->type == REPLY_ACCEPTED && steps->step < STEP_CHECK &&
        steps->plan.job.kind == EXCHANGE_START) {
        steps->found = true;
        steps->gates_were = reply->gates;
        steps->node_awaits_gates = !reply->gates && pace_has_final_gate(&reply->pace);
    }
    if (steps->step == STEP_JOB)
        steps->handler->on_state(steps->context, reply);
}

static void on_output(void *context, enum output_stream stream, const char *bytes, size_t length)
{
    const struct steps *steps = context;
    if (steps->step == STEP_JOB)
        steps->handler->on_output(steps->context, stream, bytes, length);
}

static void on_log(void *context, const struct log_entry *entry)
{
    const struct steps *steps = context;
    steps->handler->on_log(steps->context, entry);
}

static void on_pace(void *context, const struct reply *reply, bool resent)
{
    struct steps *steps = context;
    steps->exchange = NULL;
    steps->plan.job.ask_pace = false;
    if (steps->handler->on_pace(steps->context, reply, resent) && steps->owes_after) {
        open_exchange(steps, STEP_JOB, &steps->plan.job);
        return;
    }
    steps->gives_up_slot = true;
    conclude(steps);
}

static void open_exchange(struct steps *steps, enum step step, const struct exchange_plan *plan)
{
    static const struct exchange_handler handler = {may_send, on_state,  on_output,
                                                    on_pace,  on_answer, on_log};
    steps->step = step;
    steps->found = false;
    steps->exchange = exchange_open(steps->fleet, steps->host, plan, &handler, steps);
}

struct steps *steps_begin(const struct fleet *fleet, size_t host, const struct steps_plan *plan,
                          const struct steps_handler *handler, void *context)
{
    const struct request *request = plan->job.request;
    struct steps *steps = xcalloc(1, sizeof *steps);
    *steps = (struct steps){
        fleet,   host,    *plan,
        handler, context, .answer = {.result.outcome = OUTCOME_SKIPPED, .op = request->op}};
    if (plan->entry == ENTRY_UNDER_WAY)
        follow_job(steps);
    else if (plan->job.kind == EXCHANGE_START && request->retry_of.count > 1)
        settle(steps, STEP_SETTLE_FIRST, request->retry_of.items[0]);
    else
        begin_settled(steps);
    return steps;
}

void steps_interrupt(struct steps *steps, bool at_once)
{
    steps->interrupted = true;
    steps->leaving |= at_once;
    if (steps->exchange) {
        bool unsent = steps->step == STEP_JOB && !exchange_has_sent(steps->exchange);
        if (at_once || unsent || is_preparing(steps))
            exchange_abandon(steps->exchange);
    } else if (at_once && steps->step == STEP_BEFORE) {
        hook_stop(steps->hook);
    } else if (at_once && steps->step == STEP_CHECK) {
        evtimer_del(steps->check_timer);
        leave_unchecked(steps);
    }
}
