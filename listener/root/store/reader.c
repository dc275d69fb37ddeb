#include "listener/root/store/reader.h"

#include <stdlib.h>

#include "listener/root/store/prune.h"
#include "listener/root/store/run_file.h"

#define STALL_MS 1000
#define NEWEST_MAX 64

struct reader {
    const struct places *places;
    struct worker *worker;
    /* An id on record is among the newest, or was created no later than these two say. */
    struct jobid newest[NEWEST_MAX];
    size_t next;
    int64_t since_start_at;
    int64_t before_start_at; /* INT64_MAX until the folders have been listed */
    int64_t forgotten_until;
};

struct reading {
    struct task task;
    struct reader *reader;
    const struct places *places;
    struct jobid id;
    void (*done)(void *context, struct lookup lookup);
    void *context;
    struct request request; /* only for a retry */

    struct lookup lookup;
    struct horizon horizon;
    int64_t newest_at;
};

static bool read_horizon(struct reading *reading)
{
    return horizon_read(&reading->horizon, reading->places, PLACE_VOLATILE) &&
           horizon_read(&reading->horizon, reading->places, PLACE_DURABLE);
}

static void free_reading(struct task *task)
{
    struct reading *reading = (struct reading *)task;
    job_free(reading->lookup.job);
    request_free(&reading->request);
    free(reading->horizon.spans);
    free(reading);
}

static int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static void run_listing(struct task *task)
{
    struct reading *reading = (struct reading *)task;
    struct error error;
    struct strlist names = {0};
    bool ok = places_list(reading->places, FOLDER_OPEN, &names, &error) &&
              places_list(reading->places, FOLDER_ENDED, &names, &error) && read_horizon(reading);
    struct jobid id;
    for (size_t i = 0; i < names.count; i++)
        if (jobid_parse(names.items[i], &id))
            reading->newest_at = later(reading->newest_at, jobid_created_ms(&id));
    for (size_t i = 0; i < reading->horizon.count; i++)
        reading->newest_at = later(reading->newest_at, reading->horizon.spans[i].created_at);
    if (!ok)
        reading->newest_at = INT64_MAX;
    strlist_free(&names);
}

/* However late it ends. */
static void release_listing(struct task *task)
{
    struct reading *reading = (struct reading *)task;
    reading->reader->before_start_at = reading->newest_at;
    reading->reader->forgotten_until = horizon_covers(&reading->horizon, clock_wall_ms());
    free_reading(task);
}

struct reader *reader_new(struct event_base *loop, const struct places *places)
{
    struct reader *reader = xcalloc(1, sizeof *reader);
    reader->places = places;
    reader->worker = worker_new(loop, STALL_MS, NULL, NULL);
    reader->before_start_at = INT64_MAX;
    reader->since_start_at = clock_wall_ms() - MINUTE_MS;
    struct reading *listing = xcalloc(1, sizeof *listing);
    *listing = (struct reading){
        {run_listing, NULL, release_listing, .outlasts_stall = true}, reader, .places = places};
    worker_add(reader->worker, &listing->task);
    return reader;
}

void reader_free(struct reader *reader)
{
    worker_free(reader->worker);
    free(reader);
}

void reader_note_id(struct reader *reader, const struct jobid *id)
{
    struct jobid *slot = &reader->newest[reader->next++ % NEWEST_MAX];
    if (slot->text[0])
        reader->since_start_at = later(reader->since_start_at, jobid_created_ms(slot));
    *slot = *id;
}

bool reader_is_new(const struct reader *reader, const struct jobid *id)
{
    for (size_t i = 0; i < NEWEST_MAX; i++)
        if (jobid_equal(&reader->newest[i], id))
            return false;
    return jobid_created_ms(id) > later(reader->before_start_at, reader->since_start_at);
}

static struct lookup look_up(const struct places *places, const struct jobid *id, bool memory_only)
{
    struct lookup lookup = {0};
    lookup.found = job_file_load(places, id, memory_only, &lookup.job);
    struct job *job = lookup.job;
    if (!job || job_has_ended(job))
        return lookup;
    /* Its end could not be written, or was lost to a power cut. */
    struct run_summary run = {0};
    if (job->run_id.text[0])
        run = run_file_summarise(places, &job->run_id, memory_only);
    job->state = JOB_ENDED;
    lookup.seems_open = true;
    job->result = run.has_result
                      ? run.result
                      : result_saying(OUTCOME_INTERRUPTED, "its result was not recorded");
    if (!run.unreadable)
        return lookup;
    job_free(job);
    return (struct lookup){.found = JOB_UNREADABLE};
}

static void run_lookup(struct task *task)
{
    struct reading *reading = (struct reading *)task;
    reading->lookup = look_up(reading->places, &reading->id, false);
    /* After the record: pruning extends the horizon before it removes one. */
    if (reading->lookup.found == JOB_MISSING && !read_horizon(reading))
        reading->lookup.found = JOB_UNREADABLE;
}

static void finish_lookup(struct task *task, enum task_end end)
{
    struct reading *reading = (struct reading *)task;
    if (end != TASK_DONE) {
        reading->done(reading->context, look_up(reading->places, &reading->id, true));
        return;
    }
    struct lookup lookup = reading->lookup;
    reading->lookup.job = NULL;
    if (lookup.found == JOB_MISSING) {
        lookup.forgotten = horizon_covers(&reading->horizon, jobid_created_ms(&reading->id));
        reading->reader->forgotten_until = horizon_covers(&reading->horizon, clock_wall_ms());
    }
    reading->done(reading->context, lookup);
}

static void run_retry_lookup(struct task *task)
{
    struct reading *reading = (struct reading *)task;
    struct job *first;
    job_file_load(reading->places, &reading->id, false, &first);
    size_t count = first ? first->retried_as.count : 0;
    reading->lookup = (struct lookup){.found = JOB_MISSING};
    for (size_t i = count; i > 0 && !reading->lookup.job; i--) {
        struct jobid id;
        jobid_parse(first->retried_as.items[i - 1], &id);
        struct lookup retry = look_up(reading->places, &id, false);
        if (retry.job && job_asks_the_same(retry.job, &reading->request))
            reading->lookup = retry;
        else
            job_free(retry.job);
    }
    reading->lookup.retry_count = count;
    job_free(first);
}

static void finish_retry_lookup(struct task *task, enum task_end end)
{
    struct reading *reading = (struct reading *)task;
    struct lookup lookup = {.found = JOB_OUT_OF_REACH};
    if (end == TASK_DONE) {
        lookup = reading->lookup;
        reading->lookup.job = NULL;
    }
    reading->done(reading->context, lookup);
}

static void add_reading(struct reader *reader, struct reading wanted)
{
    struct reading *reading = xcalloc(1, sizeof *reading);
    *reading = wanted;
    reading->task.release = free_reading;
    reading->reader = reader;
    reading->places = reader->places;
    worker_add(reader->worker, &reading->task);
}

void reader_look_up(struct reader *reader, const struct jobid *id,
                    void (*done)(void *context, struct lookup lookup), void *context)
{
    add_reading(reader, (struct reading){{run_lookup, .done = finish_lookup},
                                         .id = *id,
                                         .done = done,
                                         .context = context});
}

void reader_look_up_retry(struct reader *reader, const struct jobid *first,
                          const struct request *request,
                          void (*done)(void *context, struct lookup lookup), void *context)
{
    add_reading(reader, (struct reading){{run_retry_lookup, .done = finish_retry_lookup},
                                         .id = *first,
                                         .done = done,
                                         .context = context,
                                         .request = request_copy(request)});
}

int64_t reader_forgotten_until(const struct reader *reader)
{
    return reader->forgotten_until > clock_wall_ms() ? reader->forgotten_until : 0;
}

struct worker *reader_worker(const struct reader *reader)
{
    return reader->worker;
}
