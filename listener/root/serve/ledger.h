/* Counts and last times, kept across restarts on a best effort. No promise rests on them. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "common/protocol/outcome.h"
#include "listener/root/store/job.h"

void ledger_load(void);
/* Writes it, if it has changed. */
void ledger_save(void);
void ledger_close(void);

void ledger_count_refusal(enum outcome outcome);
/* A --noop run converges nothing, but overwrites Puppet's summary of the last run that did. */
void ledger_before_run(const struct job *job);
void ledger_count_run(const struct job *job, const json_t *result);
void ledger_note_start(const char *action);
int64_t ledger_last_start_at(const char *action);

/* {"runs":{action:{outcome:n}}, "refusals":{outcome:n}, "last_success_at":…} */
const json_t *ledger_contents(void);
/* The last convergence, ours or Puppet's own, as a new {outcome, ended_at, job}; or NULL. */
json_t *ledger_last_run(void);
