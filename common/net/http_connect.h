/* A client of HTTP's CONNECT (RFC 9110) that does no I/O. It distrusts the proxy's reply. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/config/proxy.h"

#define HTTP_REPLY_MAX ((size_t)16 << 10)

enum http_state {
    HTTP_STATUS,
    HTTP_HEADERS,
    HTTP_CONNECTED,
};

struct http_connect {
    const struct proxy *proxy;
    const char *title;
    enum http_state state;
    char status[80]; /* the start of the first line */
    size_t line_length;
    size_t reply_length;
};

/* Adds the request to `out`. Borrows `proxy`, and `title`, which is what errors call the host. */
void http_connect_begin(struct http_connect *http, const struct proxy *proxy, const char *host,
                        int port, const char *title, struct buffer *out);
/* 1, as any more could be the host's bytes, or 0 once connected. */
size_t http_connect_wanted(const struct http_connect *http);
/* An error reads on from "the proxy". */
bool http_connect_take(struct http_connect *http, char byte, struct error *error);
