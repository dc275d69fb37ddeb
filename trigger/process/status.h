/* The exit statuses of rouse (docs/results.md). */
#pragma once

enum exit_status {
    STATUS_GOOD = 0,
    STATUS_NOT_GOOD = 1,
    STATUS_NOTHING_SENT = 2,
    STATUS_DRIFT = 3, /* only with --detailed-exit */
    STATUS_KICK_FAILED = 3,
    STATUS_HOLD_FAILED = 125,
    STATUS_SIGNALLED = 128, /* plus the signal's number */
};
