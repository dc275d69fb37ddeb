/* The Puppet agent's lock files and summary, read and written without starting Ruby. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/error.h"
#include "common/config/puppet.h"
#include "common/protocol/outcome.h"

/*
 * Who holds the run lock; 0 for nobody, and -1 if that cannot be told just now. Like Puppet, it
 * ignores a lock that is empty, dead or foreign.
 */
pid_t agent_lock_holder(const struct puppet *puppet);
/* Takes the run lock for this process. False if someone else has it, or may have. */
bool agent_lock(const struct puppet *puppet);
void agent_unlock(const struct puppet *puppet);

enum agent_state {
    AGENT_UNKNOWN, /* for the moment */
    AGENT_ENABLED,
    AGENT_HELD,     /* by the hold or the disable of the listener whose state_dir is `owner` */
    AGENT_DISABLED, /* by anyone else, with `message` */
};
enum agent_state agent_state(const struct puppet *puppet, const char *owner, struct error *message);
/* Makes sure that it is disabled. Someone else's file is left as it is. Sets errno. */
bool agent_disable(const struct puppet *puppet, const char *owner, const char *message,
                   struct error *error);
/* Marks our file as a disable's, which a hold's keeper leaves alone, and syncs it. Sets errno. */
bool agent_make_lasting(const struct puppet *puppet, const char *owner, const char *message,
                        struct error *error);
/* Removes the file only if it is ours. False if it has to be tried again. */
bool agent_enable(const struct puppet *puppet, const char *owner, bool even_if_lasting);

struct agent_summary {
    int64_t written_at; /* 0 when there is none */
    uint64_t inode;
    bool applied; /* a catalog was applied to its end */
    int64_t changed;
    int64_t failed;
    int64_t pending;
};
struct agent_summary agent_read_summary(const struct puppet *puppet);
/* The report that was written after that summary; -1 if there is none, as with report = false. */
int agent_open_report(const struct puppet *puppet, const struct agent_summary *summary);
/* How the last run ended, whoever started it. `ended_at` is 0 if there was none, or it was noop. */
enum outcome agent_last_outcome(const struct puppet *puppet, int64_t *ended_at);
/* The part that reads last_run_summary.yaml, which it cuts up. */
void agent_parse_summary(char *yaml, struct agent_summary *summary);
