/* What the commands that send a request share: checks before it leaves, and running a roll-out. */
#pragma once

#include "trigger/cli/tool.h"

/* Moves the action and its parameters into the request, and leaves the targets in `words`. */
bool start_take_action(struct strlist *words, struct request *request, struct error *error);
/* Refuses what no node would read to its end. */
bool start_check_request(const struct request *request, struct error *error);
/* Refuses flags that rule each other out, such as a canary with one that does not wait. */
bool start_check_pacing(const struct tool *tool, const struct pacing *pacing, struct error *error);
/* Refuses a --quorum of more hosts than there are. */
bool start_check_quorum(const struct fleet *fleet, const struct pacing *pacing,
                        struct error *error);
/* The hold that ROUSE_HOLD names. It stays empty if there is none. */
bool start_inherited_hold(struct jobid *hold, struct error *error);

/* A roll-out as the command line describes it, with no action yet. Free it with rollout_free(). */
struct rollout start_describe(const struct tool *tool);
/* Asks a person at the terminal whether it is to go ahead. */
bool start_confirm(const struct rollout *rollout, struct error *error);
/* Completes and checks it, and asks if that is called for and it is not `confirmed` yet. */
bool start_prepare(struct tool *tool, struct rollout *rollout, bool confirmed, struct error *error);
/*
 * Does that, gives it a job unless it has one, runs it and reports. Returns the exit status.
 */
int start_rollout(struct tool *tool, struct rollout *rollout, bool confirmed);

/*
 * Sends a request that is harmless to repeat, and so needs neither a job nor a record. Reports,
 * frees the request and returns the exit status. `view` may be NULL.
 */
int start_asking(struct tool *tool, struct request *request, const struct view *view);
/* Likewise for the lines of `file`, with a record if one can be made, so that `retry` takes it. */
int start_upload(struct tool *tool, struct request *request, const char *file,
                 const struct buffer *upload);
