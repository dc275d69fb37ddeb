/* One TLS connection between two buffers. It does no I/O: stream.c moves the bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/buffer.h"
#include "common/tls/internal.h"
#include "common/tls/stream.h"

struct channel {
    struct buffer incoming; /* from the peer, and not yet used */
    struct buffer outgoing;
    struct session session; /* the peer, once open */
    bool resumed;
    /* After CHANNEL_FAILED. */
    enum tls_end end;
    struct error cause;

    struct tls_endpoint *endpoint;
    mbedtls_ssl_context ssl;
    struct judgement judgement;
    char *host;
    size_t incoming_used;
    bool starved;    /* the library asked for more than had come */
    bool heard;      /* data has come from the peer, so it has accepted this end */
    bool may_resume; /* `session` was offered or looked up */
    bool looked_up;  /* `handle` was asked for */
    unsigned char handle[MBED_HANDLE_SIZE];
};

enum channel_status {
    CHANNEL_FAILED,
    CHANNEL_WAITING, /* all of `incoming` was used */
    CHANNEL_DONE,
    CHANNEL_CLOSED, /* the peer said goodbye */
};

/* `host` and `session` are for a client; the session may be NULL. */
struct channel *channel_new(struct tls_endpoint *endpoint, const char *host, const char *session,
                            size_t session_length);
void channel_free(struct channel *channel);

/* CHANNEL_DONE only with a verified peer. */
enum channel_status channel_handshake(struct channel *channel);
/* Adds one record's worth at most. */
enum channel_status channel_read(struct channel *channel, struct buffer *out);
enum channel_status channel_write(struct channel *channel, const char *bytes, size_t length);
void channel_say_goodbye(struct channel *channel);
bool channel_save_session(struct channel *channel, struct buffer *out);

/* For a struct mbed_cache, whose context is the endpoint. */
uint32_t channel_keep_session(void *context, const unsigned char *handle,
                              const struct buffer *secret);
const struct buffer *channel_find_session(void *context, const unsigned char *handle);
