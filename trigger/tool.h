/* One invocation: its command line, configuration, targets and connections, set up on demand. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/resource.h>

#include "common/base/error.h"
#include "trigger/cli/options.h"
#include "trigger/config.h"
#include "trigger/net/net.h"
#include "trigger/targets/select.h"

enum exit_status {
    STATUS_GOOD = 0,
    STATUS_NOT_GOOD = 1,
    STATUS_NOTHING_SENT = 2,
    STATUS_KICK_FAILED = 3,
    STATUS_HOLD_FAILED = 125,
    STATUS_SIGNALLED = 128, /* plus the signal's number */
};

struct tool {
    struct options options;
    struct config config;
    struct hosts hosts;
    bool confirmed; /* a person has agreed to the request and the hosts, which is less than --yes */
    struct event_base *base;
    struct net *net;
    struct rlimit descriptors; /* the limit from before `net` raised it */
};

bool tool_configure(struct tool *tool, struct error *error);
/* Where hosts come from, without any targets. It borrows from the tool. */
struct selection tool_selection(const struct tool *tool);
/* Fills `hosts` from the words of the command line, starting with word number `first`. */
bool tool_select(struct tool *tool, size_t first, struct error *error);
/* Fills `hosts` with those of `known` that -x leaves in. */
bool tool_select_among(struct tool *tool, const struct hosts *known, struct error *error);
/* The result borrows from the tool. */
bool tool_net_settings(struct tool *tool, struct net_settings *settings, struct error *error);
/* Makes `base` and `net`, once. It contacts nobody. */
bool tool_connect(struct tool *tool, struct error *error);
/* Prints the error, and returns STATUS_NOTHING_SENT. */
int tool_refuse(const struct error *error);
/* How to call the tool again with the same configuration, for advice. The caller frees it. */
char *tool_command_line(const struct tool *tool);
void tool_free(struct tool *tool);
