/* Whether it is a waiting job's turn, and if not, what stands in its way. */
#pragma once

#include "listener/root/jobs/queue.h"

/* One walk along the queue. */
struct round {
    struct moment now;
    int64_t next_ms;       /* when to look again, on the steady clock; 0 if an event will tell */
    bool exclusive_unsure; /* later exclusive jobs must not overtake one whose locks are unknown */
};
void round_look_again(struct round *round, int64_t steady_ms);

struct turn {
    enum {
        TURN_UNSURE, /* until the host knows the locks */
        TURN_LATER,
        TURN_NOW,
        TURN_REFUSED,
    } kind;
    char waiting_for[JOB_WAITING_SIZE];
    struct result refusal; /* the caller's to free */
};

struct turn turn_of(const struct queue *queue, struct job *job, struct round *round);
/* For a job that is not queued yet. A dry run is also refused for what it would meet later. */
struct turn turn_of_newcomer(const struct queue *queue, struct job *job, int64_t delay_ms,
                             bool dry_run);
/* Whether a waiting job can go along on the run that `first` is starting. */
bool turn_may_share(const struct queue *queue, struct job *job, const struct job *first,
                    const struct action *action);
/* Whether nothing that allowed a job to start has changed while its start was being recorded. */
bool turn_still_stands(const struct queue *queue, const struct job *job);
/* The end of a job or a hold whose caller is no longer trusted. */
struct result turn_revocation(enum outcome outcome);
/* For a job whose keeper could not be forked, or could not start the program. */
struct turn turn_after_false_start(const struct queue *queue, struct job *job, struct round *round);
