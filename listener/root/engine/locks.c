#include "listener/root/engine/locks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/base/files.h"
#include "listener/root/engine/agent.h"

bool locks_hold_has_file(const struct config *config, const struct action *action)
{
    const struct action *run = policy_action(&config->policy, ACTION_RUN);
    return run && run->lock_file && action->lock_file &&
           strcmp(action->lock_file, run->lock_file) == 0;
}

struct locks locks_for(const struct config *config, const struct action *action, bool under_hold)
{
    struct locks locks = {.puppet = action->exclusive ? config_engine(config) : NULL,
                          .program_locks_puppet = action->engine != NULL};
    const struct action *run =
        action->exclusive ? policy_action(&config->policy, ACTION_RUN) : NULL;
    const char *shared = run ? run->lock_file : NULL;
    bool own_is_shared = locks_hold_has_file(config, action);
    if (action->lock_file && !(under_hold && own_is_shared))
        locks.files[locks.file_count++] =
            (struct lock_file){action->lock_file, .program_locks = action->locks_itself, .fd = -1};
    if (shared && (under_hold || !own_is_shared))
        locks.files[locks.file_count++] =
            (struct lock_file){shared, .dispensable = true, .held = under_hold, .fd = -1};
    return locks;
}

struct locks locks_for_hold(const struct config *config)
{
    struct locks locks = {.puppet = config_engine(config), .program_locks_puppet = true};
    const struct action *run = policy_action(&config->policy, ACTION_RUN);
    if (run && run->lock_file)
        locks.files[locks.file_count++] =
            (struct lock_file){run->lock_file, .held = true, .fd = -1};
    return locks;
}

static int open_lock(const char *path, bool create, struct error *why)
{
    /* Without O_CREAT first, which /run/lock refuses on a file that someone else made. */
    int flags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY;
    int fd = open(path, flags);
    if (fd < 0 && errno == ENOENT && create) {
        char *directory = path_directory(path);
        directory_make(directory, 0755, why);
        free(directory);
        fd = open(path, flags | O_CREAT, 0600);
    }
    if (fd < 0)
        error_errno(why, "cannot open the lock %s", path);
    return fd;
}

/* Leaves the lock taken in `file->fd` if `keep` is set. */
static enum lock_state try_file(struct lock_file *file, bool keep, struct error *why)
{
    int fd = open_lock(file->path, keep, why);
    if (fd < 0 && error_is_shortage(errno)) {
        error_set(why, "a free descriptor");
        return LOCKS_BUSY;
    }
    if (fd < 0)
        return file->dispensable || (!keep && errno == ENOENT) ? LOCKS_FREE : LOCKS_BROKEN;
    enum lock_state state = LOCKS_FREE;
    if (flock(fd, (file->held ? LOCK_SH : LOCK_EX) | LOCK_NB) != 0) {
        state = errno == EWOULDBLOCK ? LOCKS_BUSY : LOCKS_BROKEN;
        error_set(why, "the lock %s", file->path);
    }
    if (state == LOCKS_FREE && keep) {
        file->fd = fd;
        return state;
    }
    flock(fd, LOCK_UN); /* a keeper that was forked meanwhile has the descriptor too */
    close(fd);
    return state;
}

static enum lock_state try_all(struct locks *locks, bool keep, struct error *why)
{
    const struct puppet *puppet = locks->puppet;
    bool takes_puppet = keep && !locks->program_locks_puppet;
    if (puppet && (takes_puppet ? !agent_lock(puppet) : agent_lock_holder(puppet) != 0)) {
        error_set(why, "a Puppet run that something else started");
        return LOCKS_BUSY;
    }
    enum lock_state state = LOCKS_FREE;
    for (size_t i = 0; i < locks->file_count && state == LOCKS_FREE; i++)
        state = try_file(&locks->files[i], keep && !locks->files[i].program_locks, why);
    return state;
}

enum lock_state locks_probe(const struct locks *locks, struct error *why)
{
    struct locks copy = *locks;
    return try_all(&copy, false, why);
}

enum lock_state locks_take(struct locks *locks, struct error *why)
{
    enum lock_state state = try_all(locks, true, why);
    if (state != LOCKS_FREE)
        locks_release(locks);
    return state;
}

void locks_release(struct locks *locks)
{
    if (locks->puppet && !locks->program_locks_puppet)
        agent_unlock(locks->puppet);
    for (size_t i = 0; i < locks->file_count; i++) {
        if (locks->files[i].fd >= 0)
            close(locks->files[i].fd);
        locks->files[i].fd = -1;
    }
}
