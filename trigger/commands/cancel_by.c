/*
 * cancel --by. It is made of `status` and `cancel`, so each job is ended under the ACL's rule for
 * that job. In each round a host is sent its next cancel, or asked what is left.
 */
#include <stdlib.h>
#include <strings.h>

#include "common/protocol/wire.h"
#include "trigger/commands/commands.h"
#include "trigger/output/wording.h"

/* Someone who is not revoked yet could otherwise keep this going for ever. */
#define JOBS_MAX 10000

struct host_state {
    struct strlist found; /* ids, in the order in which they are cancelled */
    size_t done;
    bool narrowed; /* the node lists that caller's waiting jobs, and not the first of everyone's */
    bool hidden;   /* its last status may have left some out */
    struct request request;
    struct result failure; /* of the first cancel that failed, if it has a message */
    size_t failure_count;
};

struct clearance {
    const struct request *asked;
    struct report *report;
    /* One for each host: */
    struct host_state *states;
    bool *settled;
    size_t unsettled;
};

static void adjust(void *context, size_t host, struct exchange_plan *plan)
{
    const struct clearance *clearance = context;
    const struct request *asked = clearance->asked;
    struct host_state *state = &clearance->states[host];
    state->request = (struct request){OP_STATUS, .reason = asked->reason,
                                      .by = state->narrowed ? asked->by : NULL};
    plan->request = &state->request;
    if (state->done == state->found.count)
        return;
    state->request = (struct request){OP_CANCEL, .reason = asked->reason};
    jobid_parse(state->found.items[state->done], &state->request.job);
    plan->kind = EXCHANGE_REVISIT;
    plan->job = &state->request.job;
}

static void note_job(struct host_state *state, const char *by, const char *caller,
                     const struct jobid *job)
{
    if (caller && strcasecmp(caller, by) == 0 && jobid_parse(job->text, &(struct jobid){0}) &&
        state->found.count < JOBS_MAX && !strlist_has(&state->found, job->text))
        strlist_add(&state->found, job->text);
}

/* Those that wait come first, or ending the others would start them. */
static void note_jobs(struct host_state *state, const char *by, const struct info *info)
{
    for (size_t i = 0; i < info->queue_count; i++)
        note_job(state, by, info->queue[i].caller, &info->queue[i].job);
    state->hidden = info->waiting > (int64_t)info->queue_count;
    if (state->hidden && state->done < state->found.count)
        return;
    for (size_t i = 0; i < info->running_count; i++)
        note_job(state, by, info->running[i].caller, &info->running[i].job);
    if (info->hold)
        note_job(state, by, info->hold->caller, &info->hold->job);
    if (info->disable)
        note_job(state, by, info->disable->caller, &info->disable->job);
}

static struct result conclusion(const struct request *asked, const struct host_state *state)
{
    size_t count = state->found.count;
    if (state->failure_count)
        return result_saying(state->failure.outcome, "%zu of %zu not cancelled: %s",
                             state->failure_count, count, state->failure.message);
    if (asked->dry_run && (count || state->hidden))
        return result_saying(OUTCOME_OK, "would cancel %s%zu job%s",
                             state->hidden ? "at least " : "", count, wording_plural(count));
    if (state->hidden || count == JOBS_MAX)
        return result_saying(OUTCOME_FAILED,
                             "cancelled %zu, but more may be waiting than this node lists%s", count,
                             state->narrowed ? "" : "; that needs a newer listener");
    if (!count)
        return result_saying(OUTCOME_OK, "%s has nothing here", asked->by);
    return result_saying(OUTCOME_CHANGED, "cancelled %zu job%s", count, wording_plural(count));
}

/* Returns whether there is more to do on this host. */
static bool take_status(const struct request *asked, struct host_state *state,
                        const struct answer *answer)
{
    const struct info *info = answer->result.info;
    if (info->waiting > (int64_t)info->queue_count && !state->narrowed &&
        answer->revision > WIRE_REVISION_FIRST)
        return state->narrowed = true;
    note_jobs(state, asked->by, info);
    return state->done < state->found.count && !asked->dry_run;
}

/* Whatever a job ended as, it has ended. Returns whether the node is worth asking again. */
static bool take_cancellation(struct host_state *state, const struct answer *answer)
{
    const struct result *result = &answer->result;
    bool ended = answer->about_job && outcome_kind(result->outcome) != OUTCOME_KIND_OPEN;
    state->done++;
    if (!ended && !state->failure_count++)
        state->failure =
            result_saying(result->outcome == OUTCOME_DENIED ? OUTCOME_DENIED : OUTCOME_UNKNOWN,
                          "%s", result->message ? result->message : "no answer");
    return ended || result->outcome == OUTCOME_DENIED;
}

static void on_answer(void *context, size_t host, struct answer *answer)
{
    struct clearance *clearance = context;
    struct host_state *state = &clearance->states[host];
    struct result *result = &answer->result;
    bool cancelled = state->request.op == OP_CANCEL && result->outcome != OUTCOME_SKIPPED;
    bool described = state->request.op == OP_STATUS && result->outcome == OUTCOME_OK;
    if (cancelled ? take_cancellation(state, answer)
                  : described && result->info && take_status(clearance->asked, state, answer))
        return;
    if (described && !result->info) {
        result_set(result, OUTCOME_UNKNOWN, "the node's status is empty");
    } else if (described || (cancelled && state->done == state->found.count)) {
        result_free(result);
        *result = conclusion(clearance->asked, state);
    } else if (state->done) {
        result_set(result, OUTCOME_UNKNOWN, "only some were cancelled: %s",
                   result->message ? result->message : outcome_name(result->outcome));
    }
    report_answer(clearance->report, host, answer);
    clearance->settled[host] = true;
    clearance->unsettled--;
}

static void clear_hosts(const struct tool *tool, const struct request *asked, struct report *report)
{
    size_t total = tool->fleet.hosts.count;
    struct clearance clearance = {asked, report, xcalloc(total, sizeof(struct host_state)),
                                  xcalloc(total, sizeof(bool)), total};
    struct fanout fanout = tool_fanout(tool, asked);
    fanout.left_out = clearance.settled;
    fanout.follows_up = true;
    fanout.adjust = adjust;
    fanout.on_answer = on_answer;
    fanout.context = &clearance;
    while (clearance.unsettled)
        fanout_run(&fanout);
    for (size_t host = 0; host < total; host++) {
        strlist_free(&clearance.states[host].found);
        result_free(&clearance.states[host].failure);
    }
    free(clearance.states);
    free(clearance.settled);
}

int command_cancel_by(struct tool *tool)
{
    struct error error;
    struct report_style style = tool_style(tool);
    struct report *report = NULL;
    if (tool->options.words.count && jobid_parse(tool->options.words.items[0], &(struct jobid){0}))
        error_set(&error, "--by takes targets and no job: rouse cancel --by WHO TARGET...");
    else if (tool_select(tool, 0, &error) && tool_connect(tool, &error))
        report = report_new(&tool->fleet, &style, &(struct report_plan){0}, &error);
    if (!report)
        return tool_refuse(&error);
    struct request asked = tool_request(tool, OP_STATUS);
    asked.by = xstrdup(option_text(&tool->options, FLAG_BY));
    tool_count_as_last(tool, NULL);
    clear_hosts(tool, &asked, report);
    request_free(&asked);
    return report_finish(report);
}
