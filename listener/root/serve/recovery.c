#include "listener/root/serve/recovery.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "listener/root/jobs/hold.h"
#include "listener/root/system/log.h"

#define STALL_MS (5 * SECOND_MS)
#define RETRY_MS SECOND_MS

struct recovery {
    struct scheduler *scheduler;
    struct worker *worker;
    struct event *retry;
    bool has_complained;
};

struct scan {
    struct task task;
    struct recovery *recovery;
    const struct places *places;
    struct open_job {
        struct jobid id;
        enum job_lookup found;
        struct job *job;
        struct run_header run;
    } * jobs;
    size_t count;
    bool listed;
};

static bool has_run(const struct job *job)
{
    return job->run_id.text[0] && !job_has_ended(job);
}

static void read_open_job(struct open_job *open, const struct places *places)
{
    open->found = job_file_load_open(places, &open->id, &open->job);
    struct job *job = open->job;
    if (!job)
        return;
    char *on_disk = place_path(places, PLACE_DURABLE, FOLDER_OPEN, job->id.text);
    job->file.outdated_on_disk = job->file.is_volatile && access(on_disk, F_OK) == 0;
    free(on_disk);
    if (!has_run(job))
        return;
    struct run_summary summary = run_file_summarise(places, &job->run_id, false);
    open->run = summary.header;
    result_free(&summary.result);
}

static void run_scan(struct task *task)
{
    struct scan *scan = (struct scan *)task;
    struct error ignored;
    struct strlist names = {0};
    scan->listed = places_list(scan->places, FOLDER_OPEN, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        struct open_job open = {0};
        if (!jobid_parse(names.items[i], &open.id))
            continue;
        read_open_job(&open, scan->places);
        *ARRAY_PUSH(scan->jobs, scan->count) = open;
    }
    strlist_free(&names);
}

static struct run *adopt_run(struct scheduler *scheduler, const struct open_job *open)
{
    const struct job *job = open->job;
    struct run *run;
    TAILQ_FOREACH (run, &scheduler->queue.runs, link)
        if (strcmp(run->id.text, job->run_id.text) == 0)
            return run;
    bool is_action = job->kind == JOB_ACTION;
    run = queue_adopt_run(&scheduler->queue, &job->run_id, is_action ? job->action : NULL);
    /* In doubt it counts as a convergence run, so that no other overlaps it. */
    run->exclusive = is_action && (open->run.exclusive || !open->run.started_at);
    if (open->run.started_at)
        run->started_at = open->run.started_at;
    supervisor_adopt(&scheduler->supervisor, run);
    return run;
}

/* False if it has to be read again. */
static bool take_up(struct scheduler *scheduler, struct open_job *open)
{
    if (strlist_has(&scheduler->taken_up, open->id.text))
        return true;
    if (open->found == JOB_UNREADABLE)
        return false;
    strlist_add(&scheduler->taken_up, open->id.text);
    if (open->found == JOB_MISSING)
        writer_remove_unwritten(scheduler->writer, &open->id);
    if (open->found == JOB_FOREIGN)
        log_error("the record of job %s is unreadable, or of a newer format", open->id.text);
    if (open->job)
        queue_restore(&scheduler->queue, open->job,
                      has_run(open->job) ? adopt_run(scheduler, open) : NULL);
    open->job = NULL;
    return true;
}

static void finish_scan(struct task *task, enum task_end end)
{
    struct scan *scan = (struct scan *)task;
    struct recovery *recovery = scan->recovery;
    struct scheduler *scheduler = recovery->scheduler;
    bool is_complete = end == TASK_DONE && scan->listed;
    for (size_t i = 0; end == TASK_DONE && i < scan->count; i++)
        is_complete = take_up(scheduler, &scan->jobs[i]) && is_complete;
    if (is_complete) {
        scheduler->is_unsure = false;
        strlist_free(&scheduler->taken_up);
        hold_clear_leftovers(&scheduler->queue);
    } else {
        if (!recovery->has_complained)
            log_error("cannot read which jobs are open; no convergence run or hold starts until "
                      "that works");
        recovery->has_complained = true;
        struct timeval pause = clock_timeval(RETRY_MS);
        evtimer_add(recovery->retry, &pause);
    }
    scheduler_advance(scheduler);
}

static void free_scan(struct task *task)
{
    struct scan *scan = (struct scan *)task;
    for (size_t i = 0; i < scan->count; i++)
        job_free(scan->jobs[i].job);
    free(scan->jobs);
    free(scan);
}

static void on_retry(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    struct recovery *recovery = context;
    struct scan *scan = xcalloc(1, sizeof *scan);
    *scan = (struct scan){{run_scan, finish_scan, .release = free_scan},
                          recovery,
                          .places = recovery->scheduler->setup.places};
    worker_add(recovery->worker, &scan->task);
}

struct recovery *recovery_start(struct scheduler *scheduler)
{
    struct event_base *loop = scheduler->setup.loop;
    struct recovery *recovery = xcalloc(1, sizeof *recovery);
    *recovery = (struct recovery){scheduler, worker_new(loop, STALL_MS, NULL, NULL),
                                  .retry = evtimer_new(loop, on_retry, recovery)};
    scheduler->is_unsure = true;
    on_retry(-1, 0, recovery);
    worker_finish(recovery->worker);
    if (scheduler->is_unsure)
        return recovery;
    recovery_free(recovery);
    return NULL;
}

void recovery_free(struct recovery *recovery)
{
    if (!recovery)
        return;
    worker_free(recovery->worker);
    event_free(recovery->retry);
    free(recovery);
}
