/*
 * What the warden and a confined child say to each other. Both ends are the same binary, so
 * numbers are in host order. The decoder does no I/O and trusts nothing: whatever it accepts from
 * a child is bounded and well formed.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/tls/identity.h"
#include "listener/ipc/caller.h"

#define FRAME_DATA_MAX ((size_t)64 << 10)

/* The comments name the members of struct frame that each carries. */
enum frame_type {
    /* From a child, about itself. */
    FRAME_READY,   /* caller: the node's own name. numbers: when its certificate and CRL expire */
    FRAME_FAILED,  /* bytes: why it cannot start */
    FRAME_WARNING, /* bytes */
    FRAME_ERROR,   /* bytes */
    /* From the front. */
    FRAME_NUISANCE,  /* caller: its address. bytes: why the connection was dropped */
    FRAME_UNTRUSTED, /* caller, bytes: why its certificate was refused */
    FRAME_ACTIVITY,  /* numbers: 1 if any connection is open */
    FRAME_REQUEST,   /* id, caller, bytes */
    FRAME_LINE,      /* id, bytes: one for each FRAME_WANT_LINE */
    FRAME_CREDIT,    /* id, numbers: how many bytes of FRAME_REPLY have left */
    FRAME_GONE,      /* id */
    /* From the checker. */
    FRAME_CRL_PART, /* bytes: of the CRL to keep */
    FRAME_VERDICT,  /* numbers: an enum tls_offer. bytes: a message */
    /* From the warden. */
    FRAME_SERVE,
    FRAME_RETIRE,
    FRAME_REPLY,     /* id, bytes */
    FRAME_WANT_LINE, /* id */
    FRAME_END,       /* id */
};
#define FRAME_TYPE_COUNT (FRAME_END + 1)

enum frame_sender {
    FRAME_FROM_CHILD,
    FRAME_FROM_WARDEN,
};

struct frame {
    enum frame_type type;
    uint32_t id;
    int64_t numbers[2];   /* never negative */
    struct caller caller; /* never local */
    const char *bytes;    /* borrowed. Once decoded, an uncounted NUL follows them */
    size_t length;
};

enum frame_status {
    FRAME_BROKEN,
    FRAME_PARTIAL,
    FRAME_WHOLE,
};

/* Fills in the caller, but for its address. */
void frame_set_identity(struct frame *frame, const struct tls_identity *identity);
void frame_encode(struct buffer *out, const struct frame *frame);
/* Reads the first frame of `bytes`. After FRAME_WHOLE, `size` is how many bytes it took. */
enum frame_status frame_decode(const char *bytes, size_t length, enum frame_sender sender,
                               struct frame *frame, size_t *size);
