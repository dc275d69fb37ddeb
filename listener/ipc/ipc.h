/* One end of the socketpair between the warden and a front. It never blocks. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "listener/ipc/message.h"

/* Both may call ipc_close(), but not free the struct. */
struct ipc_handler {
    /* Returns false if the message breaks the rules. */
    bool (*on_message)(void *context, const struct message *message);
    /* The other end has gone, or broke the rules. This end is closed already. */
    void (*on_closed)(void *context, bool broke_rules);
};

struct ipc {
    int fd; /* -1 once closed */
    enum message_sender peer;
    const struct ipc_handler *handler;
    void *context;
    struct event *readable;
    struct event *writable;
    struct buffer in;
    struct buffer out;
};

/* Takes over `fd`. */
void ipc_open(struct ipc *ipc, struct event_base *base, int fd, enum message_sender peer,
              const struct ipc_handler *handler, void *context);
/* All that is sent in one turn of the event loop leaves in one write. Ignored once closed. */
void ipc_send(struct ipc *ipc, const struct message *message);
/* Sends any number of bytes, in as many messages as that takes. */
void ipc_send_bytes(struct ipc *ipc, enum message_type type, uint32_t id, const char *bytes,
                    size_t length);
/* Writes what it can now. */
void ipc_flush(struct ipc *ipc);
/* Waits until something can be read or written and does so, where no event loop is running. */
void ipc_wait(struct ipc *ipc, int64_t timeout_ms);
bool ipc_is_backed_up(const struct ipc *ipc);
/* May be called again. */
void ipc_close(struct ipc *ipc);
