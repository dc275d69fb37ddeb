/* Starting a job: what `run`, `do`, `retry`, `kick` and `hold` share. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "common/base/error.h"
#include "common/protocol/jobid.h"
#include "trigger/job/record.h"
#include "trigger/tool.h"

/* How many convergence runs go at once by default, which a Puppet server can bear. */
#define START_RUN_WINDOW 10

/* Refuses flags that contradict each other. */
bool start_check_flags(const struct options *options, struct error *error);
/* Refuses a --quorum of more hosts than the tool has. */
bool start_check_quorum(const struct tool *tool, struct error *error);
/* Sends a `start` request to the tool's hosts. Takes over `request`, and returns the status. */
int start_job(struct tool *tool, json_t *request);
/* Asks a person at the terminal whether the request is to go to the tool's hosts. */
bool start_confirm(const struct tool *tool, const json_t *request, struct error *error);
/* Writes the record of a new job on the tool's hosts, and prunes old ones. */
struct record *start_record(struct tool *tool, const struct jobid *job, json_t *request,
                            struct error *error);
/* Takes up the pacing flags in a record's header, but for those given anew or ruled out by such. */
void start_recall_flags(struct options *options, const json_t *header);
/* Adds the pacing flags that are given, each after a blank. */
void start_describe_flags(struct buffer *out, const struct options *options);
/* The tool's hosts as ranges, cut to `width`. The caller frees it. */
char *start_fold_targets(const struct tool *tool, size_t width);
/* Sets `given` to whether ROUSE_HOLD names a hold. */
bool start_inherited_hold(struct jobid *hold, bool *given, struct error *error);
