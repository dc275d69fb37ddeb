#include "listener/root/jobs/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "listener/root/policy/action.h"

struct job *job_new(enum job_kind kind, const struct jobid *id, const struct caller *caller)
{
    struct job *job = xcalloc(1, sizeof *job);
    job->kind = kind;
    job->id = *id;
    job->caller = *caller;
    return job;
}

void job_free(struct job *job)
{
    if (!job)
        return;
    free(job->action);
    strmap_free(&job->params);
    strmap_free(&job->values);
    strmap_free(&job->pace);
    strlist_free(&job->where);
    strlist_free(&job->retry_of);
    strlist_free(&job->retried_as);
    free(job->reason);
    free(job->rule);
    free(job->others);
    result_free(&job->result);
    free(job->file.events);
    free(job);
}

void job_set_reason(struct job *job, const char *reason)
{
    if (!reason)
        return;
    free(job->reason);
    job->reason = xstrdup(reason);
}

bool job_keeps_runs_out(const struct job *job)
{
    return job->kind == JOB_HOLD || job->kind == JOB_DISABLE;
}

bool job_converges(const struct job *job)
{
    return strcmp(job->action, ACTION_RUN) == 0 && !job_is_preview(job);
}

bool job_is_waiting(const struct job *job)
{
    return job->kind == JOB_ACTION && (job->state == JOB_NEW || job->state == JOB_WAITING);
}

bool job_has_ended(const struct job *job)
{
    return job->state == JOB_ENDING || job->state == JOB_ENDED;
}

bool job_is_preview(const struct job *job)
{
    const char *noop = strmap_get(&job->values, "noop");
    return noop && strcmp(noop, "true") == 0;
}

bool caller_is_same(const struct caller *a, const struct caller *b)
{
    return a->local == b->local && strcmp(a->name, b->name) == 0;
}

bool job_is_from(const struct job *job, const struct caller *caller)
{
    return caller_is_same(&job->caller, caller);
}

const struct caller *job_settler(const struct job *tombstone, size_t number)
{
    if (number < tombstone->other_count)
        return &tombstone->others[number];
    return number == tombstone->other_count ? &tombstone->caller : NULL;
}

void job_pass_to(struct job *job, const struct caller *caller)
{
    if (strcmp(job->caller.serial, caller->serial) == 0 &&
        strcmp(job->caller.issuer_id, caller->issuer_id) == 0)
        return;
    job->caller = *caller;
    job->file.has_new_caller = true;
}

bool job_asks_the_same(const struct job *job, const struct request *request)
{
    return job->kind == JOB_ACTION && strcmp(job->action, request->action) == 0 &&
           strmap_equal(&request->params, &job->params) &&
           request->until_stable == job->until_stable && request->diff == job->diff &&
           request->enforce == job->enforce;
}

bool job_retries_same(const struct job *job, const struct request *request)
{
    return job->retry_of.count && request->retry_of.count &&
           strcmp(job->retry_of.items[0], request->retry_of.items[0]) == 0;
}

bool job_was_settled(const struct job *job)
{
    return job->kind == JOB_TOMBSTONE && !job->hold.text[0];
}

bool job_renewed(const struct job *job, const struct job *disable)
{
    return job && disable && job->kind == JOB_TOMBSTONE && jobid_equal(&job->hold, &disable->id);
}

bool job_same_work(const struct job *a, const struct job *b)
{
    return a->kind == JOB_ACTION && b->kind == JOB_ACTION && a->until_stable == b->until_stable &&
           a->diff == b->diff && a->enforce == b->enforce && strcmp(a->action, b->action) == 0 &&
           strmap_equal(&a->values, &b->values);
}

struct runid runid_new(const struct jobid *job)
{
    struct runid id;
    snprintf(id.text, sizeof id.text, "%s.%08x", job->text, (unsigned)jobid_random());
    return id;
}

bool runid_is_valid(const char *text)
{
    return strlen(text) == sizeof(struct runid) - 1 && text[JOBID_LENGTH] == '.' &&
           text_made_of(text, TEXT_DIGITS "abcdef-.");
}
