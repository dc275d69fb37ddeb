#include "listener/root/serve/pruning.h"

#include <unistd.h>

#include "listener/root/store/prune.h"
#include "listener/root/system/detach.h"

#define PRUNE_EVERY_MS HOUR_MS

void pruning_note_growth(struct pruning *pruning, int64_t size)
{
    pruning->growth += prune_weight(size);
}

bool pruning_is_due(const struct pruning *pruning, const struct config *config)
{
    int64_t every_ms = config->keep_for_ms < PRUNE_EVERY_MS ? config->keep_for_ms : PRUNE_EVERY_MS;
    bool overdue = !pruning->last_ms || clock_steady_ms() - pruning->last_ms >= every_ms;
    return !pruning->memory_pid && pruning->growth &&
           (overdue || pruning->growth >= config->keep_size / 4);
}

bool pruning_child_ended(struct pruning *pruning, pid_t pid)
{
    pid_t *own = pid == pruning->pid ? &pruning->pid : &pruning->memory_pid;
    if (*own != pid)
        return false;
    *own = 0;
    return true;
}

void pruning_start(struct pruning *pruning, const struct config *config,
                   const struct places *places, const struct strlist *runs_in_use)
{
    pid_t pid = detach_fork(NAME_CHORE, NULL, 0);
    if (pid == 0) {
        prune_store(places, PLACE_VOLATILE, config->keep_for_ms, config->keep_size, runs_in_use);
        if (!pruning->pid)
            prune_store(places, PLACE_DURABLE, config->keep_for_ms, config->keep_size, runs_in_use);
        _exit(0);
    }
    if (pid < 0)
        return;
    pruning->growth = pruning->pid ? 1 : 0; /* the disk's turn is still to come */
    pruning->last_ms = clock_steady_ms();
    *(pruning->pid ? &pruning->memory_pid : &pruning->pid) = pid;
}
