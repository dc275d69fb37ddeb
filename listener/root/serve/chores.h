/* Work that could block or bloat the warden, done by short-lived children: facts and pruning. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct survey;

/* Calls `done` later with the new result of facts_gather(), or NULL. NULL if too many are open. */
struct survey *chores_survey(bool with_site_facts, void (*done)(void *context, json_t *facts),
                             void *context);
void chores_abandon(struct survey *survey);

/* Notes that the store has grown by this much. */
void chores_charge(int64_t bytes);
/* Prunes, if it is time to. */
void chores_start(void);
void chores_child_ended(pid_t pid);
bool chores_pending(void);
void chores_stop(void);
