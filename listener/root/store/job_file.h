/*
 * A job's record: the request on the first line, then a line for each thing that happened. The
 * record's existence is what keeps an id from running twice.
 */
#pragma once

#include "listener/root/jobs/job.h"
#include "listener/root/store/places.h"

#define JOB_FILE_FORMAT 2

enum job_lookup {
    JOB_UNREADABLE,   /* for now */
    JOB_FOREIGN,      /* damaged, or of a newer format */
    JOB_OUT_OF_REACH, /* state_dir has stalled */
    JOB_MISSING,
    JOB_PRUNED,
    JOB_FOUND,
};

/* Looks in runtime_dir, which wins, and then in state_dir unless `memory_only` is set. */
enum job_lookup job_file_load(const struct places *places, const struct jobid *id, bool memory_only,
                              struct job **job);
/* The same, but it leaves out the records in state_dir that have ended. */
enum job_lookup job_file_load_open(const struct places *places, const struct jobid *id,
                                   struct job **job);
/* NULL if the first line is not a request in a format that this version knows. */
struct job *job_file_parse(const char *text, size_t length);

/* Adds the first line. */
void job_file_format_request(struct buffer *out, const struct job *job);
/* The other lines, for the job as it stands. The caller frees them. */
char *job_file_format_events(const struct job *job);

/* Adds all of the lines or none. A line that a crash tore is ended first, and harms no other. */
bool job_file_append(int fd, const struct buffer *lines);
/* Adds a note to a record that has ended, if there is one. It is not synced. */
void job_file_add_note(const struct places *places, const struct jobid *id, const char *name,
                       const char *value);
/* Moves the record out of the open ones. */
void job_file_close(const struct places *places, enum place place, const struct jobid *id);
/*
 * Turns an open record that is out of date into a pruned one, which starts nothing and needs no
 * free block. True if there is none.
 */
bool job_file_void(const struct places *places, enum place place, const struct jobid *id);
/* Removes an open record in state_dir if it has no whole line, as when its maker was killed. */
void job_file_remove_unwritten(const struct places *places, const struct jobid *id);
