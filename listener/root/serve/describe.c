/* ping, status, actions and facts: the node describes itself. */
#include <stdlib.h>
#include <strings.h>

#include "build_settings.h"
#include "common/base/text.h"
#include "listener/root/jobs/hold.h"
#include "listener/root/policy/names.h"
#include "listener/root/serve/handlers.h"

#define RUNNING_LISTED_MAX 100
#define WAITING_LISTED_MAX 16

static bool may_look(struct call *call)
{
    return call_permit(call, policy_may_look(call_policy(call), &call->caller)) &&
           call_matches(call);
}

static struct result new_answer(const struct call *call)
{
    struct info *info = xcalloc(1, sizeof *info);
    if (call->request.op == OP_PING || call->request.op == OP_STATUS)
        *info = (struct info){.version = xstrdup(ROUSE_VERSION),
                              .caller = xstrdup(call->caller.name),
                              .now_at = clock_wall_ms()};
    return (struct result){OUTCOME_OK, .info = info};
}

void serve_ping(struct call *call)
{
    if (may_look(call))
        call_answer(call, new_answer(call));
}

static struct job_info describe_job(const struct job *job)
{
    struct job_info info = {job->id, xstrdup(job->action), .caller = xstrdup(job->caller.name)};
    int64_t due_ms = job->due.steady_ms - clock_steady_ms();
    if (job->run)
        info.age_ms = KNOWN_NUMBER(clock_wall_ms() - job->run->started_at);
    else if (due_ms > 0)
        info.due_ms = due_ms;
    return info;
}

static void add_jobs(struct info *info, const struct queue *queue, const char *by)
{
    const struct job *job;
    TAILQ_FOREACH (job, &queue->jobs, link) {
        if (by && strcasecmp(job->caller.name, by) != 0)
            continue;
        if (job_is_waiting(job) && info->waiting++ < WAITING_LISTED_MAX)
            *ARRAY_PUSH(info->queue, info->queue_count) = describe_job(job);
        if (job->kind == JOB_ACTION && job->run && info->running_count < RUNNING_LISTED_MAX)
            *ARRAY_PUSH(info->running, info->running_count) = describe_job(job);
    }
    if (queue->hold)
        info->hold = hold_describe(queue);
    if (queue->disable)
        info->disable = hold_describe_disable(queue);
}

static void add_state(struct info *info, const struct sighting *sighting, const struct queue *queue,
                      const struct ledger *ledger)
{
    info->disabled = xstrdup_or_null(sighting->disabled);
    if (sighting->disabled_by_us && !info->hold && !info->disable && !queue->enablings_pending)
        info->disabled = xstrdup("rouse could not remove its own disable file");
    if (!info->disabled && info->disable) /* for tools that know only this member */
        info->disabled = xasprintf("by %s: %s", info->disable->caller, info->disable->reason);
    /* Behind a keeper's lock, it cannot be seen whether others are running. */
    if (!info->hold && (info->running_count || (sighting->others_running && !info->disable)))
        info->state = NODE_RUNNING;
    else
        info->state = info->hold || info->disabled ? NODE_HELD : NODE_IDLE;
    struct last_run last = ledger_last_run(
        ledger, (struct last_run){sighting->last_outcome, .ended_at = sighting->last_ended_at});
    if (!last.ended_at)
        return;
    info->last_run = xcalloc(1, sizeof *info->last_run);
    *info->last_run =
        (struct last_run_info){last.outcome, last.job, .age_ms = clock_wall_ms() - last.ended_at};
}

static void add_troubles(struct strlist *troubles, const struct server *server,
                         const struct sighting *sighting)
{
    const struct scheduler *scheduler = server->scheduler;
    reloader_list_troubles(server->reloader, troubles);
    if (worker_is_stalled(writer_worker(scheduler->writer)))
        strlist_add(troubles, "state_dir has stalled; new records last only until a reboot");
    if (scheduler->is_unsure)
        strlist_add(troubles, "the open jobs in state_dir cannot be read, so no run can start");
    if (audit_is_stalled(server->audit))
        strlist_add(troubles, "the audit log has stalled; its lines go to runtime_dir");
    if (sighting->stalled)
        strlist_add(troubles, "the disk with the engine's locks has stalled");
    const struct job *disable = scheduler->queue.disable;
    if (disable && disable->waiting_for[0])
        strlist_take(troubles, xasprintf("its disable does not stop runs from cron yet: %s",
                                         disable->waiting_for));
    int64_t forgotten_until = reader_forgotten_until(scheduler->reader);
    if (forgotten_until)
        strlist_take(troubles,
                     xasprintf("its clock was once ahead, so it refuses every job until %s; if "
                               "the clock is right now, remove the file \"horizon\" in state_dir",
                               clock_date(forgotten_until).text));
}

void serve_status(struct call *call)
{
    static const struct sighting nothing;
    if (!may_look(call) || !call_has_sighting(call))
        return;
    const struct server *server = call->server;
    const struct sighting *sighting = server->scheduler->sighting;
    const struct identity *identity = fronts_identity(server->fronts);
    struct result answer = new_answer(call);
    struct info *info = answer.info;
    add_jobs(info, call_queue(call), call->request.by);
    add_state(info, sighting ? sighting : &nothing, call_queue(call), &server->ledger);
    add_troubles(&info->trouble, server, sighting ? sighting : &nothing);
    info->groups = strlist_copy(&call_policy(call)->groups);
    info->cert_expires_at = identity->cert_expires_at;
    info->crl_expires_at = identity->crl_expires_at;
    for (size_t i = 0; i < identity->crl_count; i++)
        *ARRAY_PUSH(info->crls, info->crl_count) = identity->crls[i];
    const struct broker_info *broker = fronts_broker(server->fronts);
    if (broker) {
        info->broker = xcalloc(1, sizeof *broker);
        *info->broker =
            (struct broker_info){broker->connected, xstrdup_or_null(broker->server),
                                 xstrdup_or_null(broker->problem), .since_at = broker->since_at};
    }
    call_answer(call, answer);
}

static struct param_info describe_param(const struct call *call, const struct action *action,
                                        const struct param *param)
{
    struct param_info info = {xstrdup(param->name), xstrdup(param->pattern),
                              !param->optional && !param->fallback,
                              .fallback = xstrdup_or_null(param->fallback)};
    struct acl_request request = {.caller = &call->caller,
                                  .groups = &call_policy(call)->groups,
                                  .action = action->name,
                                  .explicit = action->explicit};
    info.allowed.known = !call->caller.local && acl_granted_values(call_policy(call)->acl, &request,
                                                                   param->name, &info.allowed.list);
    return info;
}

static struct action_info describe_action(const struct call *call, const struct action *action)
{
    struct action_info info = {.name = xstrdup(action->name),
                               .description =
                                   xstrdup(action->description ? action->description : ""),
                               .explicit = action->explicit,
                               .exclusive = action->exclusive,
                               .needs_reason = action->needs_reason,
                               .timeout_ms = action->timeout_ms,
                               .parallel = xstrdup_or_null(action->parallel),
                               .max_fail = xstrdup_or_null(action->max_fail)};
    for (size_t i = 0; i < action->param_count; i++)
        *ARRAY_PUSH(info.params, info.param_count) =
            describe_param(call, action, &action->params[i]);
    return info;
}

void serve_actions(struct call *call)
{
    if (!may_look(call))
        return;
    const struct policy *policy = call_policy(call);
    struct result answer = new_answer(call);
    struct info *info = answer.info;
    for (size_t i = 0; i < policy->action_count; i++)
        if (policy_may_try(policy, &call->caller, policy->actions[i].name).allowed)
            *ARRAY_PUSH(info->actions, info->action_count) =
                describe_action(call, &policy->actions[i]);
    for (const char *const *name = built_in_actions; *name; name++)
        if (policy_has(policy, &call->caller, *name).allowed)
            strlist_add(&info->also, *name);
    call_answer(call, answer);
}

void serve_facts(struct call *call)
{
    if (!call_permit_named(call, PERMISSION_FACTS) || !call_matches(call))
        return;
    const struct strlist *names = &call->request.names;
    struct result answer = new_answer(call);
    answer.message = xstrdup_or_null(call->facts->problems);
    if (!names->count)
        answer.info->facts = strmap_copy(&call->facts->values);
    for (size_t i = 0; i < names->count; i++) {
        char *name = text_lower(xstrdup(names->items[i]));
        const char *value = strmap_get(&call->facts->values, name);
        if (value)
            strmap_set(&answer.info->facts, name, value);
        free(name);
    }
    call_answer(call, answer);
}
