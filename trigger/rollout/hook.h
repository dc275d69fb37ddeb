/*
 * Runs a --before or --after command on the admin host. The command is the admin's own, and goes to
 * the shell as it was typed; all else reaches it through the environment. It has a session of its
 * own, so that neither Ctrl-C nor a lost terminal ends it half-way.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

#include "common/base/buffer.h"

/* All is borrowed, until hook_start() returns. */
struct hook_setup {
    const char *command;
    const char *directory; /* NULL for the tool's own */
    const char *host;
    const char *job;
    const char *outcome; /* may be NULL */
    int64_t timeout_ms;
    const struct rlimit *descriptors; /* the limit that it gets; may be NULL */
};

/*
 * `failure` is NULL if it exited 0 in time, and otherwise such as "exited 3". `output` is the end
 * of what it printed. The hook is freed afterwards.
 */
typedef void hook_handler(void *context, const char *failure, const struct buffer *output);

struct hook;

/* Never fails, and makes no callback before it returns. */
struct hook *hook_start(struct event_base *base, const struct hook_setup *setup,
                        hook_handler *handler, void *context);
/* Ends it and its process group, as its timeout would. The handler is called later. */
void hook_stop(struct hook *hook);
/* Whether this process was started by a hook. */
bool hook_is_caller(void);
