/* Sends a job's output and result to a caller. Live or a day later, it is the same read. */
#pragma once

#include "listener/root/serve/call.h"
#include "listener/root/store/job.h"

enum follow_mode {
    FOLLOW_NOT,     /* "started", unless it has ended */
    FOLLOW_SO_FAR,  /* the output up to now, then "running" unless it has ended */
    FOLLOW_TO_END,  /* all of it */
    FOLLOW_FOR_END, /* the result alone */
};

/* Takes over the call. The job is an open one, or has its result. */
void follow_begin(struct call *call, const struct job *job, enum follow_mode mode);
/* Tell them whenever an open job's state, output or result has changed. */
void follow_update(const struct job *job);
/* Ends those who follow a job that stays open. Takes over the result. */
void follow_answer(const struct job *job, json_t *result);
void follow_list_runs(struct strlist *ids);
