/* Results for programs: JSON Lines on stdout (docs/results.md), and files under --outdir. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"
#include "common/protocol/jobid.h"
#include "trigger/net/answer.h"
#include "trigger/process/console.h"

/* One line in ASCII, so that it cannot drive a terminal. Takes over `line`. */
void machine_print(json_t *line);
/* `job` may be NULL. */
void machine_print_result(const struct jobid *job, const char *host, const struct answer *answer);
void machine_print_summary(const struct jobid *job, const size_t counts[OUTCOME_COUNT]);
/* A new object with the counts that are not 0. */
json_t *machine_counts(const size_t counts[OUTCOME_COUNT]);
/* A host whose output is not known keeps the files of an earlier job, or else gets empty ones. */
bool machine_save_output(const char *directory, const char *host, const struct answer *answer,
                         struct error *error);
