/*
 * The three kinds of keeper. Each is a child of detach_fork() that holds its record's lock until it
 * is done, writes a byte to `bell` when the record has grown, and never returns.
 */
#pragma once

#include "listener/root/config/config.h"
#include "listener/root/engine/locks.h"
#include "listener/root/store/job.h"

struct keeper_post {
    const struct config *config;
    const struct job *job; /* the first, if several share the run */
    struct record record;
    int bell;
};

/* Runs the job's action, for as many passes as it asks. */
__attribute__((noreturn)) void keeper_run(struct keeper_post *post, const struct action *action,
                                          bool under_hold);
/* Keeps runs that others start out, until the hold's job expires or is cancelled. */
__attribute__((noreturn)) void keeper_hold(struct keeper_post *post);
/*
 * Ends what a dead keeper left running, and has its locks meanwhile. It records nothing, and rings
 * once all has ended.
 */
__attribute__((noreturn)) void keeper_bury(const struct runid *run, const json_t *summary,
                                           struct locks *locks, int bell);

/* The rest is for the keepers themselves. `type` is "keeper", or "child" before it is reaped. */
bool keeper_record_process(struct keeper_post *post, const char *type, pid_t pid);
void keeper_ring(const struct keeper_post *post);
/* Takes over the result, if there is one, and lets the warden go on. */
void keeper_conclude(struct keeper_post *post, json_t *result);
