/* Requests that are harmless to repeat, and so need neither a job nor a record. */
#pragma once

#include <jansson.h>

#include "common/base/buffer.h"
#include "trigger/report/views.h"
#include "trigger/tool.h"

/*
 * Sends it to the tool's hosts, reports, and returns the exit status. Takes over `request`. `view`
 * and `upload` may be NULL.
 */
int ask_hosts(struct tool *tool, json_t *request, const struct view *view,
              const struct buffer *upload);
