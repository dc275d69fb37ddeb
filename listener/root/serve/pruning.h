/* Decides when the store is pruned, and has a child do it. */
#pragma once

#include <sys/types.h>

#include "listener/root/config/config.h"
#include "listener/root/store/places.h"

/* Start from {0}. */
struct pruning {
    pid_t pid;        /* 0 unless it is under way */
    pid_t memory_pid; /* prunes runtime_dir alone, while that one is stuck on the disk */
    int64_t last_ms;
    int64_t growth;
};

/* The store has one more file, of this size. */
void pruning_note_growth(struct pruning *pruning, int64_t size);
/* Only after a job, never on a timer: a store that does not grow can wait. */
bool pruning_is_due(const struct pruning *pruning, const struct config *config);
/* Returns whether it was one that prunes. */
bool pruning_child_ended(struct pruning *pruning, pid_t pid);
void pruning_start(struct pruning *pruning, const struct config *config,
                   const struct places *places, const struct strlist *runs_in_use);
