/* The asking end of the control socket, for `roused --request`. It blocks. */
#pragma once

#include "common/protocol/reply.h"
#include "common/protocol/request.h"
#include "listener/root/config/fronts_settings.h"

/*
 * Sends one request to the running listener, waking it if it is socket-activated, and gives the
 * last line of its answer. Free that either way.
 */
bool ask_listener(const struct fronts_settings *settings, const struct request *request,
                  struct reply *last, struct error *error);
