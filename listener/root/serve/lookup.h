/* What this node knows of a job id. */
#pragma once

#include "listener/root/store/job.h"

struct lookup {
    enum job_lookup found;
    struct job *job; /* when found; it has its result unless it is open */
    bool is_open;    /* then the queue owns it */
};

struct lookup lookup_job(const struct jobid *id);
void lookup_done(struct lookup *lookup);
/* For an id that is not on record: a new result if it may have been forgotten, else NULL. */
json_t *lookup_refuse_id(const struct jobid *id);
