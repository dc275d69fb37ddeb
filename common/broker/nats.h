/*
 * Reads what a NATS server says to a client, without I/O. It distrusts the server. Whatever another
 * client can make an honest server send is accepted, so that it cannot cost this one its
 * connection.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/buffer.h"
#include "common/base/error.h"

/* INFO lists the servers of a cluster, and is the longest line. */
#define NATS_LINE_MAX ((size_t)32 << 10)
/* A longer message is passed over, and reported without its bytes. */
#define NATS_PAYLOAD_KEPT_MAX ((size_t)32 << 10)
/* The most that a server can be configured to carry. */
#define NATS_PAYLOAD_MAX ((size_t)64 << 20)

enum nats_verb {
    NATS_INFO,
    NATS_MESSAGE,
    NATS_NOBODY, /* the status 503: a message that named this subject for replies reached nobody */
    NATS_PING,
    NATS_PONG,
    NATS_OK,
    NATS_ERROR,
};

/* It points into the reader, until that is next used. */
struct nats_event {
    enum nats_verb verb;
    const char *subject; /* of a message. Empty if it held a NUL */
    const char *bytes;   /* the payload, INFO's JSON, or an error's text */
    size_t length;       /* 0 for a message that was too long, or that had headers */
};

/* Start from {0}. */
struct nats_reader {
    struct buffer in;
    size_t used;
    size_t scanned;    /* bytes after `used` that hold no newline */
    size_t to_discard; /* of a message that is too long */
};

enum nats_status {
    NATS_BROKEN,
    NATS_PARTIAL,
    NATS_WHOLE,
};

/* Memory stays bounded as long as nats_next() is called until NATS_PARTIAL after each of these. */
void nats_feed(struct nats_reader *reader, const char *bytes, size_t length);
/* An error reads on from "sent". */
enum nats_status nats_next(struct nats_reader *reader, struct nats_event *event,
                           struct error *error);
void nats_reader_free(struct nats_reader *reader);
