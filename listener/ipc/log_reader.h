/*
 * Between the warden and the program that answers a `log` request. Its standard output is a socket,
 * and what it sends there goes to the caller as it is, down to the `result` line.
 */
#pragma once

#define LOG_READER_NAME "roused-log"
/* An upgrade may replace it under a running warden, so this changes only with the arguments. */
#define LOG_READER_VERSION "1"

enum log_argument {
    LOG_ARGUMENT_VERSION = 1,
    LOG_ARGUMENT_UID,
    LOG_ARGUMENT_GID,
    LOG_ARGUMENT_PATH,
    LOG_ARGUMENT_SPARE_PATH,
    LOG_ARGUMENT_SINCE_MS, /* 0 for all */
    LOG_ARGUMENT_BY,       /* empty for anyone */
    LOG_ARGUMENT_ACTION,   /* empty for any */
    LOG_ARGUMENT_COUNT,
};
