/* One execution of a program under a keeper: its output, its deadline and its end. */
#pragma once

#include "common/protocol/outcome.h"
#include "listener/root/keeper/capture.h"
#include "listener/root/keeper/keeper.h"
#include "listener/root/keeper/spawn.h"

struct execution {
    struct keeper_setup *setup;
    const struct action *action;
    struct capture *capture;
    bool ends_run; /* the result follows at once, and brings the last output with it */
    int signals;

    /* What became of it. */
    int status;            /* as from waitpid() */
    enum outcome ended_by; /* timeout, cancelled or interrupted if we ended it; else unknown */
    bool had_puppet_lock;
    bool saw_rival;
};

/*
 * Returns when the program has exited or, if we ended it, when all that it started has. Fails like
 * spawn_program().
 */
bool execution_run(struct execution *execution, const struct launch *launch, struct error *error);
/* What a signal to the keeper means for its run. */
enum outcome execution_outcome_of_signal(int signal_number);
