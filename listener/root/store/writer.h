/*
 * Keeps the records of jobs up to date, and makes those of runs, without ever blocking. Orders that
 * arrive together are written and synced together. When state_dir fails or stalls, records go to
 * runtime_dir. When the node is out of descriptors, orders wait.
 */
#pragma once

#include "listener/root/jobs/queue.h"
#include "listener/root/store/run_file.h"
#include "listener/root/system/worker.h"

/* Each order is answered once, later. */
struct writer_handler {
    /*
     * WRITE_DONE, for a job that starts or that ends without a run, means that no older state of it
     * can come back after a power cut. Where that is not so for an end, its message says it.
     */
    void (*on_saved)(void *context, struct job *job, enum write_status status);
    /* Takes over the file, which is NULL if there is no room for it. */
    void (*on_created)(void *context, struct run *run, const struct run_file *file);
    /* The open job with this id, or NULL. */
    struct job *(*find)(void *context, const struct jobid *id);
    void (*on_recovery)(void *context);
};

struct writer *writer_new(struct event_base *loop, const struct places *places,
                          const struct writer_handler *handler, void *context);
/* Blocks until all orders are answered, but for those that wait for descriptors. */
void writer_finish(struct writer *writer);
void writer_free(struct writer *writer);

/* The job, or the run, must live until the answer. */
void writer_save(struct writer *writer, struct job *job);
void writer_create_run(struct writer *writer, struct run *run, const struct run_header *header);
/* Has job_file_add_note() done before all later orders. Nothing answers. `name` must be static. */
void writer_add_note(struct writer *writer, const struct jobid *id, const char *name,
                     const char *value);
/* Has job_file_remove_unwritten() done, never while a record is being made. Nothing answers. */
void writer_remove_unwritten(struct writer *writer, const struct jobid *id);

/* False while the job has a record on the stalled disk, which says that it has yet to start. */
bool writer_can_record_start(const struct writer *writer, const struct job *job);
/* For other writes to state_dir, which then share its stalls. */
struct worker *writer_worker(const struct writer *writer);
