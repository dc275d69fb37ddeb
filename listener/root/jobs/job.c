#include "listener/root/jobs/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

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
    free(job->reason);
    free(job->rule);
    result_free(&job->result);
    free(job->file.events);
    free(job);
}

bool job_is_waiting(const struct job *job)
{
    return job->kind == JOB_ACTION && (job->state == JOB_NEW || job->state == JOB_WAITING);
}

bool job_has_ended(const struct job *job)
{
    return job->state == JOB_ENDING || job->state == JOB_ENDED;
}

bool job_is_from(const struct job *job, const struct caller *caller)
{
    return job->caller.local == caller->local && strcmp(job->caller.name, caller->name) == 0;
}

bool job_same_work(const struct job *a, const struct job *b)
{
    return a->kind == JOB_ACTION && b->kind == JOB_ACTION && a->until_stable == b->until_stable &&
           strcmp(a->action, b->action) == 0 && strmap_equal(&a->values, &b->values);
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
