/*
 * The open jobs and the hold: which may start now, which share a run, and how each ends. It is a
 * state machine without I/O. Its host carries out its orders, and reports back what happened.
 */
#pragma once

#include "listener/root/jobs/job.h"
#include "listener/root/policy/policy.h"

enum run_state {
    RUN_PREPARING, /* its record is being made */
    RUN_PREPARED,  /* it starts once its jobs' records name it */
    RUN_LIVE,
};

/* One execution of an action, which identical jobs share; or the keeper of the hold. */
struct run {
    TAILQ_ENTRY(run) link;
    struct runid id;
    enum run_state state;
    char *action; /* NULL for the hold's */
    bool exclusive;
    int64_t started_at;
    struct keeper *keeper; /* the host's */
};
TAILQ_HEAD(run_list, run);

/* What keeps an action from starting, as far as the locks that others take are concerned. */
struct obstacle {
    enum {
        OBSTACLE_UNKNOWN, /* the host will find out, and then advance the queue */
        OBSTACLE_NONE,
        OBSTACLE_DISABLED,
        OBSTACLE_LOCKED,
        OBSTACLE_BROKEN,
    } kind;
    const char *text;
};

/* None of these may call the queue, except queue_expect_write() and what takes it as const. */
struct queue_host {
    /* Questions, answered from memory. */
    struct moment (*now)(void *context);
    enum standing (*standing)(void *context, const struct caller *caller);
    struct obstacle (*obstacle)(void *context, const struct action *action, bool under_hold);
    int64_t (*last_start_at)(void *context, const char *action);
    bool (*can_record_start)(void *context, const struct job *job);
    bool (*is_awaited)(void *context, const struct job *job);

    /* Orders. */
    void (*save)(void *context, struct job *job);    /* then queue_written() */
    void (*prepare)(void *context, struct run *run); /* then queue_prepared() */
    /* False if no process can be had now. Otherwise queue_run_ended() follows. */
    bool (*launch)(void *context, struct run *run, const struct job *job, bool under_hold);
    void (*cancel)(void *context, struct run *run);
    void (*discard)(void *context, struct run *run); /* it is about to be freed */
    void (*enable_agent)(void *context); /* then, even at once, hold_leftovers_cleared() */
    void (*advance_at)(void *context, int64_t steady_ms);

    /* News. */
    void (*on_change)(void *context, const struct job *job);
    /* An answer for those who wait on a hold that stays open. */
    void (*on_hold_answer)(void *context, const struct job *hold, const struct result *result);
    void (*on_ending)(void *context, struct job *job, bool ran);
    void (*on_ended)(void *context, const struct job *job); /* it is about to be freed */
};

struct queue {
    const struct queue_host *host;
    void *context;
    const struct policy *policy;
    uint64_t policy_edition;
    const char *places; /* where jobs are recorded, for messages */

    struct job_list jobs; /* in order of arrival, with the hold and tombstones */
    struct run_list runs;
    struct job *hold;    /* until it has its result and its keeper has let go */
    struct job *disable; /* likewise */
    int enablings_pending;
    bool is_awake; /* something has changed since it last advanced */
};

void queue_init(struct queue *queue, const struct queue_host *host, void *context,
                const char *places);
void queue_set_policy(struct queue *queue, const struct policy *policy);
/* Frees the jobs and runs, and ends none of them. */
void queue_free(struct queue *queue);

struct job *queue_find(const struct queue *queue, const struct jobid *id);
size_t queue_waiting_count(const struct queue *queue);
bool queue_is_empty(const struct queue *queue);

/*
 * Takes over a new job that the policy in force allows; or a tombstone with its result; or a hold
 * or a disable, if there is none. It acts at once, so that the next newcomer finds this one in
 * place.
 */
void queue_add(struct queue *queue, struct job *job);
/* Takes over a job from an earlier warden's records, with its run if that may have begun. */
void queue_restore(struct queue *queue, struct job *job, struct run *run);
/* Takes charge of such a run. */
struct run *queue_adopt_run(struct queue *queue, const struct runid *id, const char *action);
/* Ends an action's job, or has its run ended if no other job wants it. */
void queue_cancel(struct queue *queue, struct job *job, const char *by);
/* Starts whatever can start, and ends whatever has to end. */
void queue_advance(struct queue *queue);

/* The job goes no further until one more queue_written(), as for its audit line. */
void queue_expect_write(struct job *job);
/* May free the job. */
void queue_written(struct queue *queue, struct job *job, enum write_status status);
void queue_prepared(struct queue *queue, struct run *run, bool recorded);
/* Nothing of the run lives any more. `result` is NULL if it provably never began. Frees the run. */
void queue_run_ended(struct queue *queue, struct run *run, const struct result *result);

/* For the files of this folder. */
struct moment queue_now(const struct queue *queue);
void queue_wake(struct queue *queue);
void queue_save(struct queue *queue, struct job *job);
/* Takes over the result. */
void queue_end(struct queue *queue, struct job *job, struct result result);
void queue_begin_run(struct queue *queue, struct job *job, const struct action *action);
/* Takes a job off a run that has not been launched. */
void queue_leave_run(struct job *job);
void queue_set_waiting(struct queue *queue, struct job *job, const char *waiting_for);
bool queue_has_exclusive_run(const struct queue *queue);
