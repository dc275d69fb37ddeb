/* A SOCKS5 client (RFC 1928 and 1929) that does no I/O. It distrusts the proxy's replies. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/config/proxy.h"

#define SOCKS_TEXT_MAX 255
#define SOCKS_REPLY_MAX (4 + 1 + SOCKS_TEXT_MAX + 2)

enum socks_state {
    SOCKS_GREETED,
    SOCKS_LOGGING_IN,
    SOCKS_CONNECTING,
    SOCKS_CONNECTED,
};

struct socks {
    const struct proxy *proxy;
    const char *host;
    int port;
    const char *title;
    enum socks_state state;
    unsigned char reply[SOCKS_REPLY_MAX];
    size_t reply_length;
};

/*
 * Borrows its arguments. `title` is what errors call the host, such as "the node". This and
 * socks_take() add what must now be sent to `out`.
 */
void socks_begin(struct socks *socks, const struct proxy *proxy, const char *host, int port,
                 const char *title, struct buffer *out);
/* The most bytes that may be read now, as any more could be the host's. 0 once connected. */
size_t socks_wanted(const struct socks *socks);
/* An error reads on from "the proxy". */
bool socks_take(struct socks *socks, const void *bytes, size_t length, struct buffer *out,
                struct error *error);
