/* A job: one caller's request, from its arrival to its end. docs/architecture.md has its states. */
#pragma once

#include <sys/queue.h>

#include "common/protocol/request.h"
#include "common/protocol/result.h"
#include "listener/ipc/caller.h"

#define JOB_WAITING_SIZE 200

/* Its first job's id and a random part, since listeners on one machine see the same job ids. */
struct runid {
    char text[JOBID_LENGTH + 10];
};

enum job_kind {
    JOB_ACTION,
    JOB_HOLD,
    JOB_TOMBSTONE, /* bars the id of a job that never arrived, or that only renewed a disable */
    JOB_DISABLE,   /* kept like a hold, but by other rules: see hold.h */
};

enum job_state {
    JOB_NEW, /* nothing is written until its turn is known: a start at once then takes one sync */
    JOB_WAITING,
    JOB_STARTING,   /* it has a run, which begins once that is on record */
    JOB_RUNNING,    /* for a hold: its keeper is waiting for other runs to end */
    JOB_QUIET,      /* a hold whose keeper keeps all other runs out */
    JOB_CANCELLING, /* its keeper has been told to stop */
    JOB_ENDING,     /* it has its result, which is being recorded */
    JOB_ENDED,
};

/* From best to worst. */
enum write_status {
    WRITE_DONE,
    WRITE_STALLED, /* the start of a job could not be recorded where a reboot would look for it */
    WRITE_FAILED,
};

/* One time on both clocks. Within a boot the steady one counts, as nobody can set it. */
struct moment {
    int64_t at;
    int64_t steady_ms;
};

struct job {
    /* What was asked. */
    enum job_kind kind;
    struct jobid id;
    struct caller caller;
    int64_t arrived_ms; /* when its request did, on the steady clock */
    int64_t accepted_at;
    char *action; /* for a hold, the permission; NULL for a tombstone */
    struct strmap params;
    struct strmap values; /* from params_resolve() */
    char *reason;
    char *rule; /* the one that allowed it, or that refused it when its turn came */
    int64_t until_stable;
    bool diff;
    bool enforce;
    struct jobid hold; /* the one that it passes; for a tombstone, the disable that it renewed */
    bool explicit;
    bool reboots;
    struct caller *others; /* who had settled a tombstone's id before its caller did */
    size_t other_count;
    struct moment due; /* zero unless it was put off */
    /* Only kept, for whoever continues the roll-out. */
    struct strmap pace;
    struct strlist where;
    struct strlist retry_of;

    /* What has happened since. */
    enum job_state state;
    struct runid run_id;    /* empty until it has a run */
    bool run_before_reboot; /* that run is of an earlier boot */
    struct moment expiry;   /* of a hold */
    struct result result;   /* from JOB_ENDING on; for a hold, from JOB_CANCELLING */
    /* From notes, which are added to the record after its end. */
    enum gates_outcome gates;
    struct strlist retried_as; /* the ids of the retries that were accepted here, oldest first */

    /* The queue's, while the job is open. */
    TAILQ_ENTRY(job) link;
    struct run *run;
    bool accepted;             /* it is on record, and the caller may be told so */
    int64_t blocked_since_ms;  /* by a lock or a hold */
    int64_t in_doubt_since_ms; /* as to its caller's rights */
    int64_t false_starts_since_ms;
    uint64_t judged_under; /* the edition of the policy that last allowed it */
    char waiting_for[JOB_WAITING_SIZE];
    int writes_pending;
    enum write_status worst_write;
    struct moment recorded_expiry;
    int64_t keeper_retry_ms; /* no new keeper for a hold before this */
    bool has_stood;          /* a hold that has been quiet, or that an earlier warden took */

    /* The store's. */
    struct job_file {
        int64_t format;
        bool exists;
        bool is_volatile;
        bool named_durably;      /* its directory has been synced */
        bool outdated_on_disk;   /* state_dir may have an older copy, which would start it again */
        bool replaces_tombstone; /* of someone who had no say over this job */
        bool start_is_synced;    /* late, after the queue had given that start up */
        bool has_new_caller;     /* so its first line must be written again */
        bool in_batch;
        int appends;
        char *events; /* the lines after the first, as last written */
    } file;
};
TAILQ_HEAD(job_list, job);

struct job *job_new(enum job_kind kind, const struct jobid *id, const struct caller *caller);
void job_free(struct job *job);
/* NULL changes nothing. */
void job_set_reason(struct job *job, const char *reason);

/* Whether it is a hold or a disable. */
bool job_keeps_runs_out(const struct job *job);
/* Whether it is a convergence run, and not only a preview of one. */
bool job_converges(const struct job *job);
bool job_is_waiting(const struct job *job);
bool job_has_ended(const struct job *job);
/* Whether it asks for a run with --noop. */
bool job_is_preview(const struct job *job);
bool job_is_from(const struct job *job, const struct caller *caller);
/* Each who has settled a tombstone's id, from 0; then NULL. */
const struct caller *job_settler(const struct job *tombstone, size_t number);
bool caller_is_same(const struct caller *a, const struct caller *b);
/* From now on it stands or falls with this certificate, which has the same name. */
void job_pass_to(struct job *job, const struct caller *caller);
/* Whether the request is for the job's action, with the same parameters and flags. */
bool job_asks_the_same(const struct job *job, const struct request *request);
/* Whether both are retries that go back to the same first job. */
bool job_retries_same(const struct job *job, const struct request *request);
/* Whether it is the tombstone of a job that never arrived, and not of a renewal. */
bool job_was_settled(const struct job *job);
/* Whether `job` is the tombstone of a renewal of `disable`. Either may be NULL. */
bool job_renewed(const struct job *job, const struct job *disable);
/* Whether one run would do for both. */
bool job_same_work(const struct job *a, const struct job *b);

struct runid runid_new(const struct jobid *job);
/* Whether the text is one, and so is safe as a file name. */
bool runid_is_valid(const char *text);
