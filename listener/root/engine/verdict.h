/* The Puppet engine: the command line for one run, and what its end really means. */
#pragma once

#include "common/protocol/result.h"
#include "listener/ipc/reading.h"
#include "listener/root/config/config.h"
#include "listener/root/engine/agent.h"
#include "listener/root/jobs/job.h"

/* `other_disable_file` lets a run pass our own hold; otherwise NULL. */
bool engine_command(const struct config *config, const struct job *job,
                    const char *other_disable_file, struct strlist *words, struct error *error);

/* What a keeper saw of one "puppet agent --onetime" that exited by itself. */
struct engine_evidence {
    int exit_code;
    bool had_lock;  /* it was seen holding the run lock */
    bool saw_rival; /* something else was */
    struct agent_summary before;
    struct agent_summary after;
    const char *disabled;                /* the message, if the agent is disabled now */
    bool is_preview;                     /* the job asked for --noop */
    bool noop_configured;                /* puppet.conf does, and the job did not override that */
    const struct events_reading *report; /* NULL if it wrote none */
    const char *first_failure;           /* the resource, if the report names one */
};
/* Whether it wrote a summary, so that there may be a report too. */
bool engine_left_summary(const struct engine_evidence *evidence);
/* Whether another run got the lock first, so that this one did nothing and should be repeated. */
bool engine_lost_race(const struct engine_evidence *evidence);
struct result engine_judge(const struct engine_evidence *evidence);
