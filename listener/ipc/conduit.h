/* One end of the socketpair between the warden and a child: frames in and out, never blocking. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "listener/ipc/frame.h"

/* Both may close the conduit, but not free it. */
struct conduit_handler {
    /* Returns false if the frame breaks the rules. */
    bool (*on_frame)(void *context, const struct frame *frame);
    /* The other end has gone, or broke the rules. The conduit is closed already. */
    void (*on_closed)(void *context, bool broke_rules);
};

struct conduit {
    int fd; /* -1 once closed */
    enum frame_sender peer;
    const struct conduit_handler *handler;
    void *context;
    struct event *readable;
    struct event *writable;
    struct buffer in;
    struct buffer out;
};

/* Takes over `fd`. */
void conduit_open(struct conduit *conduit, struct event_base *base, int fd, enum frame_sender peer,
                  const struct conduit_handler *handler, void *context);
/* All that is sent in one turn of the event loop leaves in one write. Ignored once closed. */
void conduit_send(struct conduit *conduit, const struct frame *frame);
/* Sends any number of bytes, in as many frames as that takes. */
void conduit_send_bytes(struct conduit *conduit, enum frame_type type, uint32_t id,
                        const char *bytes, size_t length);
/* Writes what it can now. */
void conduit_flush(struct conduit *conduit);
/* Waits until something can be read or written and does so, where no event loop is running. */
void conduit_wait(struct conduit *conduit, int64_t timeout_ms);
bool conduit_is_backed_up(const struct conduit *conduit);
/* May be called again. */
void conduit_close(struct conduit *conduit);
