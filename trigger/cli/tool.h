/* One invocation: its command line, configuration, targets and connections, set up on demand. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/resource.h>

#include "common/base/error.h"
#include "trigger/cli/config.h"
#include "trigger/cli/options.h"
#include "trigger/process/status.h"
#include "trigger/rollout/fanout.h"
#include "trigger/rollout/rollout.h"
#include "trigger/targets/select.h"

struct tool {
    struct options options;
    struct config config;
    struct fleet fleet;
    char *invocation;          /* how to call rouse again with the same configuration, for advice */
    struct rlimit descriptors; /* the limit from before the connections raised it */
};

bool tool_configure(struct tool *tool, struct error *error);
/* Where hosts come from, without any targets. It borrows from the tool. */
struct selection tool_selection(const struct tool *tool);
/* Whether there is a --query, or a word from number `first` on. */
bool tool_has_targets(const struct tool *tool, size_t first);
/* Fills the fleet's hosts from the words of the command line, starting with word number `first`. */
bool tool_select(struct tool *tool, size_t first, struct error *error);
/* Fills the fleet's hosts with those of `known` that -x leaves in. */
bool tool_select_among(struct tool *tool, const struct hosts *known, struct error *error);
/* The groups, or with targets those that they are in. Free the result either way. */
bool tool_select_groups(struct tool *tool, struct group_sizes *sizes, struct error *error);
/* The result borrows from the tool. */
bool tool_net_settings(struct tool *tool, struct net_settings *settings, struct error *error);
/* Makes the fleet's `base` and `net`, once. It contacts nobody. */
bool tool_connect(struct tool *tool, struct error *error);
/* For a command that changes something and makes no record. `job` is what it is about, or NULL. */
void tool_count_as_last(const struct tool *tool, const struct jobid *job);
/* Prints the error, and returns STATUS_NOTHING_SENT. */
int tool_refuse(const struct error *error);

/* What the command line and the configuration ask for, as values for the layers below. */

/* With --reason, --where and --dry-run. The caller frees it. */
struct request tool_request(const struct tool *tool, enum op op);
/* The caller frees it. */
struct pacing tool_pacing(const struct tool *tool);
/* These borrow from the tool. */
struct report_style tool_style(const struct tool *tool);
struct recording tool_recording(const struct tool *tool);
/* One with no pacing but --parallel, and the wait of --timeout. */
struct fanout tool_fanout(const struct tool *tool, const struct request *request);

void tool_free(struct tool *tool);
