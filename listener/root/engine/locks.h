/* The locks that rouse shares with runs that others start: Puppet's, and lock files. */
#pragma once

#include "listener/root/config/config.h"

#define LOCK_FILES_MAX 2 /* an action's own, and the convergence run's */

struct locks {
    const struct puppet *puppet; /* NULL when its lock does not matter */
    bool program_locks_puppet;   /* then we only wait until it is free */
    struct lock_file {
        const char *path;
        bool program_locks; /* likewise */
        bool dispensable;   /* going on without it is fine if it cannot be made */
        bool held;          /* by a hold, together with the jobs that pass it */
        int fd;
    } files[LOCK_FILES_MAX];
    size_t file_count;
};

/*
 * `under_hold`: the job shares the convergence run's lock file with the hold's keeper, so that
 * cron stays out for as long as either lasts.
 */
struct locks locks_for(const struct config *config, const struct action *action, bool under_hold);
/* Whether the action's lock file is the one that a hold takes. */
bool locks_hold_has_file(const struct config *config, const struct action *action);
/* What a hold keeps for itself. */
struct locks locks_for_hold(const struct config *config);

enum lock_state {
    LOCKS_BROKEN,
    LOCKS_BUSY,
    LOCKS_FREE,
};
/* Neither waits. `why` names the lock that is not free. Taking gets all of them or none. */
enum lock_state locks_probe(const struct locks *locks, struct error *why);
enum lock_state locks_take(struct locks *locks, struct error *why);
void locks_release(struct locks *locks);
