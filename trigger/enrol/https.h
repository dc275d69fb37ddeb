/*
 * One HTTPS request at a time, from a client that has no certificate yet. Each call blocks until
 * it is answered, and bounds the server's time and bytes.
 */
#pragma once

#include <event2/event.h>

#include "common/config/proxy.h"
#include "common/tls/trust.h"
#include "trigger/enrol/http.h"
#include "trigger/targets/hostname.h"

/* All is borrowed. */
struct https_server {
    struct event_base *base;
    struct hostname name;      /* with a port */
    const struct proxy *proxy; /* or NULL */
    int64_t connect_timeout_ms;
};

/*
 * A PUT of `body`, or a GET if that is NULL. The server must have a certificate for its name from
 * `trust`. With a NULL `trust`, anyone may be answering. Free the response's body either way.
 */
bool https_request(const struct https_server *server, struct trust *trust, const char *path,
                   const struct buffer *body, struct http_response *response, struct error *error);
