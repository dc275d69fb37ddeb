/*
 * The three kinds of keeper. Each is a child of detach_fork() that holds its record's lock until it
 * is done, and never returns. On a pipe it tells the warden what it records: an empty line for
 * output, and a copy of any other line that matters. Short output comes along with the result.
 */
#pragma once

#include "listener/root/engine/locks.h"
#include "listener/root/keeper/capture.h"

#define KEEPER_SHORTAGE_RETRY_MS 100

struct keeper_setup {
    const struct config *config;
    const struct job *job; /* the first, if several share the run */
    struct run_file file;
    int pipe;
};

/* Runs the job's action, for as many passes as it asks. */
_Noreturn void keeper_run(struct keeper_setup *setup, const struct action *action, bool under_hold);
/* Keeps runs that others start out, until the hold's job expires or is cancelled. */
_Noreturn void keeper_hold(struct keeper_setup *setup);
/*
 * Ends what a dead keeper left running, and has its locks meanwhile. It records nothing, and sends
 * an empty line once all has ended.
 */
_Noreturn void keeper_end_orphans(struct keeper_setup *setup, const struct run_summary *summary,
                                  struct locks *locks);

/* The rest is for the keepers themselves. `type` is "keeper", or "child" before it is reaped. */
bool keeper_record_process(struct keeper_setup *setup, const char *type, pid_t pid);
/* Records a line and tells the warden of it. Takes over the line. */
bool keeper_announce(struct keeper_setup *setup, json_t *line);
void keeper_notify_output(const struct keeper_setup *setup, struct capture *capture);
/* Announces the result, if there is one, and lets the warden go on. */
void keeper_conclude(struct keeper_setup *setup, struct result *result, bool has_output);
/* Like detach_signals(), but waits out a shortage of descriptors. */
int keeper_signals(void);
