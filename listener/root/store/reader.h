/* Reads records without ever blocking: what became of a job, and whether an id is new. */
#pragma once

#include "listener/root/store/job_file.h"
#include "listener/root/system/worker.h"

struct lookup {
    enum job_lookup found;
    struct job *job;    /* when found; with its result, and the receiver's to free */
    bool seems_open;    /* when found: its record has no result, so one was made up for it */
    bool forgotten;     /* when missing: it is of a time whose ids have been forgotten */
    size_t retry_count; /* from reader_look_up_retry(): all that the first job has had */
};

struct reader *reader_new(struct event_base *loop, const struct places *places);
void reader_free(struct reader *reader);

/* Call for each id that goes on record. */
void reader_note_id(struct reader *reader, const struct jobid *id);
/* Whether memory alone proves that an id was never on record, as it does for most new ones. */
bool reader_is_new(const struct reader *reader, const struct jobid *id);
/* For a job that is not open. Calls `done` once, later. */
void reader_look_up(struct reader *reader, const struct jobid *id,
                    void (*done)(void *context, struct lookup lookup), void *context);
/* Likewise, for that job's latest retry that asked the same as `request`. Else JOB_MISSING. */
void reader_look_up_retry(struct reader *reader, const struct jobid *first,
                          const struct request *request,
                          void (*done)(void *context, struct lookup lookup), void *context);
/* Until when ids that are made now count as forgotten, after a wrong clock; or 0. */
int64_t reader_forgotten_until(const struct reader *reader);

/* For other reads of state_dir, which then share its stalls. */
struct worker *reader_worker(const struct reader *reader);
