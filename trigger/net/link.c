#include "trigger/net/link.h"

#include <stdlib.h>
#include <string.h>

#include "common/protocol/wire.h"
#include "common/tls/stream.h"

struct link {
    struct tls_stream *stream;
    void (*on_event)(void *context, const struct message *event);
    void *context;
    bool heard;
};

static void tell(struct link *link, enum link_event type, int64_t number, const char *bytes,
                 size_t length)
{
    link->on_event(link->context, &(struct message){type, 0, number, bytes, length});
}

static void on_open(void *context)
{
    struct link *link = context;
    const struct tls_identity *peer = tls_stream_peer(link->stream);
    struct error text;
    error_set(&text, "%s, issued by %s; %s, %s", peer->name, peer->issuer,
              tls_stream_version(link->stream), tls_stream_cipher(link->stream));
    int traits = (tls_stream_resumed(link->stream) ? LINK_RESUMED : 0) |
                 (tls_stream_has_alpn(link->stream) ? LINK_HAS_ALPN : 0);
    tell(link, LINK_OPEN, traits, text.text, strlen(text.text));
}

/* Only a reply proves that the node accepted us, and under TLS 1.3 its ticket comes that late. */
static void offer_session(struct link *link)
{
    struct buffer session = {0};
    int64_t valid_until = 0;
    if (tls_stream_save_session(link->stream, &session, &valid_until)) {
        tell(link, LINK_SESSION, valid_until, session.data, session.length);
        explicit_bzero(session.data, session.length);
    }
    buffer_free(&session);
}

static void on_line(void *context, const char *line, size_t length)
{
    struct link *link = context;
    if (!link->heard)
        offer_session(link);
    link->heard = true;
    tell(link, LINK_LINE, 0, line, length);
}

static void on_drained(void *context)
{
    tell(context, LINK_DRAINED, 0, "", 0);
}

static enum link_end end_for(const struct link *link, enum tls_end end)
{
    if (end == TLS_END_REFUSED)
        return LINK_REFUSED;
    if (end == TLS_END_REJECTED)
        return LINK_REJECTED;
    if (end == TLS_END_OVERLONG)
        return LINK_OVERLONG;
    if (!tls_stream_has_sent(link->stream))
        return LINK_UNUSED;
    return end == TLS_END_CLOSED ? LINK_CLOSED : LINK_DROPPED;
}

static void on_end(void *context, enum tls_end end, const char *cause)
{
    struct error kept; /* the stream's own copy goes with the link */
    error_set(&kept, "%s", cause);
    tell(context, LINK_END, end_for(context, end), kept.text, strlen(kept.text));
}

struct link *link_open(struct event_base *base, struct tls_endpoint *endpoint,
                       const struct link_setup *setup)
{
    static const struct tls_stream_handler handler = {
        .on_open = on_open, .on_line = on_line, .on_drained = on_drained, .on_end = on_end};
    struct link *link = xcalloc(1, sizeof *link);
    link->on_event = setup->on_event;
    link->context = setup->context;
    link->stream = tls_stream_new(&(struct tls_stream_setup){
        .base = base,
        .endpoint = endpoint,
        .fd = setup->fd,
        .line_max = WIRE_REPLY_MAX,
        .handler = &handler,
        .context = link,
        .name = setup->certname,
        .session = setup->session_length ? setup->session : NULL,
        .session_length = setup->session_length,
    });
    return link;
}

void link_send(struct link *link, const char *bytes, size_t length)
{
    tls_stream_send(link->stream, bytes, length);
}

void link_free(struct link *link)
{
    tls_stream_free(link->stream);
    free(link);
}
