#include "listener/root/serve/lookup.h"

#include "listener/root/serve/queue.h"
#include "listener/root/serve/result.h"

#define FUTURE_MAX_MS DAY_MS

/* The job's end could not be written, or was lost to a power cut. */
static json_t *recover_result(const struct job *job)
{
    json_t *result = job->has_run ? record_result(&job->run_id, &(off_t){0}) : NULL;
    return result ? result : result_line(OUTCOME_INTERRUPTED, "its result was not recorded");
}

struct lookup lookup_job(const struct jobid *id)
{
    struct lookup lookup = {.found = JOB_FOUND, .job = queue_find(id)};
    lookup.is_open = lookup.job;
    if (!lookup.is_open)
        lookup.found = job_load(id, &lookup.job);
    if (!lookup.is_open && lookup.job && !lookup.job->result)
        lookup.job->result = recover_result(lookup.job);
    return lookup;
}

void lookup_done(struct lookup *lookup)
{
    if (!lookup->is_open)
        job_free(lookup->job);
    lookup->job = NULL;
}

json_t *lookup_refuse_id(const struct jobid *id)
{
    int64_t created_at = jobid_created_ms(id);
    int64_t now = clock_wall_ms();
    bool too_new = created_at > now + FUTURE_MAX_MS;
    if (!too_new && created_at >= now - STORE_MEMORY_MS &&
        created_at > store_horizon(PLACE_DURABLE) && created_at > store_horizon(PLACE_VOLATILE))
        return NULL;
    return result_line(OUTCOME_INVALID, "job %s is %s; check both clocks (this node's says %s)",
                       id->text, too_new ? "from the future" : "too old to be remembered",
                       clock_date(now).text);
}
