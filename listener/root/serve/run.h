/* The warden's view of keepers: starts them, adopts an earlier warden's, and sees them end. */
#pragma once

#include <sys/queue.h>

#include "listener/root/config/action.h"
#include "listener/root/store/job.h"

struct run_handler {
    void (*on_growth)(struct run *run);
    /* Nothing of the run lives any more. Takes over `result`, NULL if its keeper left none. */
    void (*on_end)(struct run *run, json_t *result);
};

struct run {
    TAILQ_ENTRY(run) link;
    struct runid id;
    char *action;
    bool exclusive;
    int64_t started_at;
    const struct run_handler *handler;
    struct record record; /* until the keeper has it */
    struct event *event;  /* its bell; or a timer, for a keeper that is not our child */
    pid_t keeper;         /* 0 when not known */
    bool silent;          /* the bell will tell of its first output, and has not yet */
    bool cancelling;
    bool burying;
    bool buried; /* only when told so: whoever buries may be killed too */
};
TAILQ_HEAD(run_list, run);

struct run_list *run_all(void);

/* Makes a run's record. `action` is NULL for a hold. NULL if there is no room for it. */
struct run *run_prepare(const struct job *job, const struct action *action,
                        const struct run_handler *handler);
/* Forks the keeper. After a failure, discard the run. */
bool run_launch(struct run *run, const struct job *job, const struct action *action,
                bool under_hold);
void run_discard(struct run *run);

/* Takes charge of the job's run from an earlier warden. NULL if it provably never began. */
struct run *run_adopt(const struct job *job, const struct run_handler *handler);
void run_cancel(struct run *run);
