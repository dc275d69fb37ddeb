#include "listener/root/serve/recovery.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "listener/root/jobs/hold.h"
#include "listener/root/system/log.h"

static struct run *adopt_run(struct scheduler *scheduler, const struct job *job)
{
    struct run *run;
    TAILQ_FOREACH (run, &scheduler->queue.runs, link)
        if (strcmp(run->id.text, job->run_id.text) == 0)
            return run;
    bool is_action = job->kind == JOB_ACTION;
    run = queue_adopt_run(&scheduler->queue, &job->run_id, is_action ? job->action : NULL);
    struct run_summary summary = run_file_summarise(scheduler->setup.places, &run->id, false);
    /* In doubt it counts as a convergence run, so that no other overlaps it. */
    run->exclusive = is_action && (summary.header.exclusive || !summary.header.started_at);
    if (summary.header.started_at)
        run->started_at = summary.header.started_at;
    result_free(&summary.result);
    supervisor_adopt(&scheduler->supervisor, run);
    return run;
}

static void take_up(struct scheduler *scheduler, struct job *job)
{
    char *on_disk = place_path(scheduler->setup.places, PLACE_DURABLE, FOLDER_OPEN, job->id.text);
    job->file.outdated_on_disk = job->file.is_volatile && access(on_disk, F_OK) == 0;
    free(on_disk);
    bool has_run = job->run_id.text[0] && !job_has_ended(job);
    queue_restore(&scheduler->queue, job, has_run ? adopt_run(scheduler, job) : NULL);
}

void recovery_run(struct scheduler *scheduler)
{
    struct error error;
    struct strlist names = {0};
    if (!places_list(scheduler->setup.places, FOLDER_OPEN, &names, &error))
        log_error("%s; jobs that were open cannot be taken up", error.text);
    for (size_t i = 0; i < names.count; i++) {
        struct jobid id;
        struct job *job = NULL;
        if (jobid_parse(names.items[i], &id) &&
            job_file_load(scheduler->setup.places, &id, false, &job) == JOB_UNREADABLE)
            log_error("the record of job %s is unreadable, or of a newer format", id.text);
        if (job)
            take_up(scheduler, job);
    }
    strlist_free(&names);
    hold_clear_leftovers(&scheduler->queue);
    scheduler_advance(scheduler);
}
