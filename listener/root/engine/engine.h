/* The Puppet engine: the command line for one run, and what its end really means. */
#pragma once

#include <jansson.h>

#include "listener/root/config/config.h"
#include "listener/root/engine/agent.h"

/* `other_disable_file` lets a run pass our own hold; otherwise NULL. */
bool engine_command(const struct config *config, const json_t *values,
                    const char *other_disable_file, struct strlist *words, struct error *error);

/* What a keeper saw of one "puppet agent --onetime" that exited by itself. */
struct engine_evidence {
    int exit_code;
    bool had_lock;  /* it was seen holding the run lock */
    bool saw_rival; /* something else was */
    struct agent_summary before;
    struct agent_summary after;
    const char *disabled; /* the message, if the agent is disabled now */
};
/* The result; or NULL if it lost the race for the lock, did nothing, and should be started again.
 */
json_t *engine_judge(const struct engine_evidence *evidence);
