/*
 * Lines over mutual TLS, on a connected non-blocking socket. A stream has no deadlines but the
 * one on lingering: its owner keeps them, and frees it when one passes.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stddef.h>

#include "common/base/buffer.h"
#include "common/tls/endpoint.h"
#include "common/tls/identity.h"

struct tls_stream;

enum tls_end {
    TLS_END_DROPPED,  /* reset, cut short or garbled; also a peer that does not speak TLS */
    TLS_END_CLOSED,   /* the peer closed after the handshake */
    TLS_END_REFUSED,  /* untrusted: this end refused the peer's certificate, or it gave none */
    TLS_END_REJECTED, /* untrusted: the peer refused ours, before it sent any line */
    TLS_END_OVERLONG, /* a line passed the limit. The stream can still send */
};

/*
 * Only on_end is required. They are called from the event loop or from tls_stream_step(), never
 * from another tls_stream_*() function, and may call any of those, tls_stream_free() included.
 */
struct tls_stream_handler {
    /*
     * The handshake can go on. If this is set, nothing more happens until the owner calls
     * tls_stream_step(), now or later. Otherwise the stream steps by itself.
     */
    void (*on_ready)(void *context);
    /* The peer is verified. Until this returns, nothing that was queued has left. */
    void (*on_open)(void *context);
    /* Without its newline, and followed by a NUL. An unfinished last line is never passed on. */
    void (*on_line)(void *context, const char *line, size_t length);
    /* All that was queued has gone to the kernel. */
    void (*on_drained)(void *context);
    /* The peer will send no more, but may still be reading. If NULL, that is TLS_END_CLOSED. */
    void (*on_eof)(void *context);
    /*
     * Called once. `cause` is plain text, one line, and names the certificate where one is at
     * fault. The owner then calls tls_stream_free(), or tls_stream_finish() to let the peer read
     * the alert.
     */
    void (*on_end)(void *context, enum tls_end end, const char *cause);
    /* tls_stream_finish() is done, well or not. The owner frees the stream. */
    void (*on_finished)(void *context);
    /* If this is set there are no lines: bytes are passed on as they are decrypted. */
    void (*on_bytes)(void *context, const char *bytes, size_t length);
};

struct tls_stream_setup {
    struct event_base *base;
    struct tls_endpoint *endpoint;
    int fd;          /* taken over */
    size_t line_max; /* counting the newline */
    const struct tls_stream_handler *handler;
    void *context;
    /* For a client: the name or address that the node's certificate must have. Copied. */
    const char *name;
    /* For a client, optional: from tls_stream_save_session(). Ignored if stale or damaged. */
    const char *session;
    size_t session_length;
    /* For a client, optional: what messages call a peer that is not a node. Borrowed. */
    const char *peer_title;
};

/* Never NULL. */
struct tls_stream *tls_stream_new(const struct tls_stream_setup *setup);
/* Closes the socket at once. Accepts NULL. */
void tls_stream_free(struct tls_stream *stream);

/* Does one flight of the handshake: some tens of milliseconds at worst. Only after on_ready. */
void tls_stream_step(struct tls_stream *stream);

/*
 * Queues bytes, which bring their own newlines, without limit. What is queued before the handshake
 * ends leaves with its last flight, and never to an unverified peer.
 */
void tls_stream_send(struct tls_stream *stream, const void *bytes, size_t length);
/* Writes some of what is queued now, without waiting: for last words before tls_stream_free(). */
void tls_stream_flush(struct tls_stream *stream);
/* Bytes queued that the kernel has not taken yet. */
size_t tls_stream_pending(const struct tls_stream *stream);
/* False as long as no queued byte can have reached the peer. */
bool tls_stream_has_sent(const struct tls_stream *stream);
/*
 * While paused there is no on_line and no on_eof, and the socket is not read, so a peer that has
 * gone shows only when a write fails.
 */
void tls_stream_pause(struct tls_stream *stream, bool paused);
/*
 * Sends what is queued and a close_notify, and discards input until the peer closes, for two
 * seconds at most. From now on only on_finished is called.
 */
void tls_stream_finish(struct tls_stream *stream);

/* Verified once on_open was called. After TLS_END_REFUSED, what it claimed, possibly empty. */
const struct tls_identity *tls_stream_peer(const struct tls_stream *stream);
/* After on_open: when the first certificate or CRL that vouched for the peer runs out. */
int64_t tls_stream_trusted_until(const struct tls_stream *stream);
bool tls_stream_resumed(const struct tls_stream *stream);
/* After on_open: whether both ends agreed on the name from tls_endpoint_set_alpn(). */
bool tls_stream_has_alpn(const struct tls_stream *stream);
/* "TLSv1.2" and the cipher suite's name, after on_open. */
const char *tls_stream_version(const struct tls_stream *stream);
const char *tls_stream_cipher(const struct tls_stream *stream);

/*
 * For a client, after the first line has arrived: adds a new session, a few KiB at most and
 * as secret as the key, and tells when it stops being of use. False if there is nothing new to
 * keep. It is bound to the node's name and to the library's version; the caller must bind it to
 * tls_files_fingerprint().
 */
bool tls_stream_save_session(struct tls_stream *stream, struct buffer *out, int64_t *valid_until);
