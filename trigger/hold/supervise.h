/* Runs the command after "--" for as long as a hold is sure to stand, and no longer. */
#pragma once

#include <stddef.h>
#include <sys/resource.h>

#include "trigger/hold/lease.h"

/*
 * `needed` hosts of the lease are quiet, and must stay so. Returns the command's status, or
 * STATUS_HOLD_FAILED, having said why. `ran` tells whether it may have done anything.
 */
int supervise_command(struct lease *lease, size_t needed, char *const *argv,
                      const struct rlimit *descriptors, bool *ran);
