/* The Puppet agent's lock files and summary, read and written without starting Ruby. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/error.h"
#include "common/config/puppet.h"

/* Who holds the run lock, or 0. Like Puppet, it ignores a lock that is empty, dead or foreign. */
pid_t agent_lock_holder(const struct puppet *puppet);
/* Takes the run lock for this process. False only if someone else has it. */
bool agent_lock(const struct puppet *puppet);
void agent_unlock(const struct puppet *puppet);

/* Whether the agent is disabled other than by this listener's hold, and with what message. */
bool agent_disabled_by_other(const struct puppet *puppet, struct error *message);
bool agent_disabled_by_us(const struct puppet *puppet);
/* Makes sure that it is disabled. Someone else's file is left as it is. */
bool agent_disable(const struct puppet *puppet, const char *message, struct error *error);
/* Removes the file only if it is ours. */
void agent_enable(const struct puppet *puppet);

struct agent_summary {
    int64_t written_at; /* 0 when there is none */
    uint64_t inode;
    bool applied; /* a catalog was applied to its end */
    int64_t changed;
    int64_t failed;
    int64_t pending;
};
struct agent_summary agent_read_summary(const struct puppet *puppet);
/* Whether that run got no catalog and applied the cached one, which only its report tells. */
bool agent_fell_back(const struct puppet *puppet, const struct agent_summary *summary);
/* The part that reads last_run_summary.yaml, which it cuts up. */
void agent_parse_summary(char *yaml, struct agent_summary *summary);
