/*
 * The tool's one connection to the broker, made when it is first needed, and the streams to nodes
 * that go over it. Nothing that the broker says is taken as proof: at most it ends a stream.
 */
#pragma once

#include <event2/event.h>

#include "common/config/broker_settings.h"
#include "common/net/lookup.h"
#include "common/net/step.h"
#include "common/tls/endpoint.h"

struct brokered;
struct brokered_stream;

/* The settings and the name are copied. */
struct brokered_setup {
    struct event_base *base;
    struct tls_endpoint *endpoint;
    struct name_service names;
    const struct broker_settings *settings;
    const char *admin;
    int64_t timeout_ms; /* for all the servers together */
};

struct brokered *brokered_new(const struct brokered_setup *setup);
/* Close every stream first. Accepts NULL. */
void brokered_free(struct brokered *brokered);

enum brokered_end {
    BROKERED_CLOSED, /* by the node or by the owner of the socket, which tells the rest */
    BROKERED_BROKEN, /* a new stream may do better */
    BROKERED_ABSENT, /* the node or the broker is not there just now */
};

/* They are called from the event loop. Each may close the stream but on_step, which may be NULL. */
struct brokered_handler {
    void (*on_step)(void *context, enum connection_step step, const char *detail);
    /* Hands over a non-blocking socket that leads to the node. */
    void (*on_socket)(void *context, int fd);
    /* The socket, if there is one, gets no more. The stream must still be closed. */
    void (*on_end)(void *context, enum brokered_end end, enum connection_step step,
                   const char *cause);
};

/* Of several machines that answer as `node`, only `instance` will do; with 0, the first. */
struct brokered_stream *brokered_open(struct brokered *brokered, const char *node,
                                      uint64_t instance, const struct brokered_handler *handler,
                                      void *context);
/* Which machine answered, or 0. */
uint64_t brokered_instance(const struct brokered_stream *stream);
/* Accepts NULL. */
void brokered_close(struct brokered_stream *stream);

/*
 * Adds the names under which nodes answer a roll call. They are plain, and otherwise the
 * broker's word. It runs the event loop, for a second or so, and no stream may be open.
 */
bool brokered_roll_call(struct brokered *brokered, struct strlist *names, struct error *error);
