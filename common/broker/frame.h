/* One message of a stream through the broker (docs/protocol.md). Decoding trusts nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"

#define FRAME_HEADER_SIZE 22
#define FRAME_DATA_MAX ((size_t)16 << 10)

enum frame_type {
    FRAME_DATA,      /* the first one opens the stream */
    FRAME_LAST,      /* like FRAME_DATA, but perhaps empty; its sender has closed the stream */
    FRAME_KEEPALIVE, /* carries only the numbers */
    FRAME_RESET,     /* its sender has given the stream up, or does not know it */
    FRAME_BUSY,      /* the node takes no more streams */
};

struct frame {
    enum frame_type type;
    uint32_t sequence;  /* how many frames of data its sender sent before it */
    uint32_t delivered; /* how many of the other end's it has passed on, which gives credit */
    uint64_t instance;  /* tells apart the clones of a node; 0 until the tool has heard from one */
    const char *bytes;  /* borrowed */
    size_t length;
};

void frame_encode(struct buffer *out, const struct frame *frame);
bool frame_decode(const char *bytes, size_t length, struct frame *frame);
