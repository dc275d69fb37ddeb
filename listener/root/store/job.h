/*
 * A job and its record: the request on the first line, then a line for each thing that happened.
 * The record's existence is what keeps an id from running twice.
 */
#pragma once

#include <jansson.h>
#include <stdio.h>
#include <sys/queue.h>

#include "common/protocol/jobid.h"
#include "listener/ipc/caller.h"
#include "listener/root/store/record.h"

#define JOB_HOLD_ACTION "hold"
#define JOB_WAITING_SIZE 200

struct run;

struct job {
    struct jobid id;
    struct caller caller;
    json_t *header;     /* owns the three below */
    const char *action; /* empty in a record that only bars the id */
    const json_t *params;
    const json_t *values; /* from params_resolve() */
    enum place place;
    bool named_durably; /* its directory has been synced */

    /* From later lines. */
    bool has_run;
    struct runid run_id;
    char run_boot_id[40];
    bool cancelling;
    int64_t expires_ms; /* of a hold, on the steady clock */
    json_t *result;

    /* The warden's, while the job is open. */
    TAILQ_ENTRY(job) link;
    struct run *run;
    int64_t due_ms;
    int64_t blocked_since_ms;
    char waiting_for[JOB_WAITING_SIZE];
};
TAILQ_HEAD(job_list, job);

enum job_lookup {
    JOB_UNREADABLE,
    JOB_MISSING,
    JOB_PRUNED,
    JOB_FOUND,
};

/* Takes over `request`, the members of the header that say what was asked. Writes nothing yet. */
struct job *job_new(const struct jobid *id, const struct caller *caller, json_t *request);
enum job_lookup job_load(const struct jobid *id, struct job **job);
/* NULL if the first line is not a header in a format that this version knows. */
struct job *job_read(FILE *file);
void job_free(struct job *job);

/* Writes the header, in the volatile place if need be. */
bool job_create(struct job *job);
/*
 * Appends a line, applies it to the job and releases it; `line` may be NULL. With `sync`, success
 * means that no older state of this job can come back after a power cut.
 */
bool job_note(struct job *job, json_t *line, bool sync);
/* Whether it is open on a disk that has turned read-only, where a reboot will find it as it was. */
bool job_is_frozen(const struct job *job);
/* Moves the record out of the open ones. */
void job_shelve(const struct job *job);
void job_erase(const struct job *job);

json_t *job_run_line(const struct runid *run);
json_t *job_expiry_line(int64_t span_ms);
bool job_is_hold(const struct job *job);
bool job_is_from(const struct job *job, const struct caller *caller);
/* Whether two jobs ask for the same work. */
bool job_same_work(const struct job *a, const struct job *b);
