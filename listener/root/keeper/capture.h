/* Copies a run's output into its record, up to a cap; past that it keeps each stream's tail. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/protocol/reply.h"
#include "listener/root/store/run_file.h"

struct capture {
    struct run_file *file;
    int64_t room;      /* bytes of output that may still be recorded as they come */
    int64_t line_room; /* and lines, since a trickle costs far more than its bytes */
    bool truncated;
    bool has_news; /* output was recorded since whoever tells of it cleared this */
    struct stream {
        int fd;                 /* -1 once it has ended */
        int writer;             /* for every pass of the run */
        struct buffer unstored; /* half a character, or the tail */
        int64_t skipped;
    } streams[OUTPUT_STREAM_COUNT];
};

/* Sets errno, and may be tried again. */
bool capture_open(struct capture *capture, struct run_file *file, int64_t max_output);
/* Reads what one stream has, without blocking. Returns how much that was. */
ssize_t capture_read(struct capture *capture, int index);
/* Reads what was written before now, and no more, since a daemon may write for ever. Then it
 * records the mark and the tails. */
void capture_finish(struct capture *capture);
/* Discards output until the last writer has gone, so that a daemon is not killed by SIGPIPE. */
void capture_linger(struct capture *capture);
