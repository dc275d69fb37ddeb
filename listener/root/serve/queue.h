/* The open jobs: which may start now, which share a run, and how each ends. */
#pragma once

#include "listener/root/config/action.h"
#include "listener/root/store/job.h"

/* Takes up the jobs, runs and hold that an earlier warden left. */
void queue_recover(void);
void queue_close(void);

struct job *queue_find(const struct jobid *id);
/* The result for a new job that has to be turned away now, else NULL. */
json_t *queue_refusal(const struct job *job, const struct action *action);
/* Takes over a job that is on record. Call queue_advance() afterwards. */
void queue_add(struct job *job);
/* Starts whatever can start. Any open job may end, and be freed, during this. */
void queue_advance(void);
/* Ends the job, or has its run ended if no other job wants it. */
void queue_cancel(struct job *job, const struct caller *by);
/* Ends and frees an open job. Takes over the result. */
void queue_end(struct job *job, json_t *result);
/* The part of that which records and announces the end. */
void queue_record_end(struct job *job, json_t *result, bool sync);

const struct job_list *queue_jobs(void);
bool queue_is_empty(void);
size_t queue_waiting_count(void);
bool queue_exclusive_is_running(void);
/* The runs whose records are still needed. */
void queue_list_runs(struct strlist *ids);
