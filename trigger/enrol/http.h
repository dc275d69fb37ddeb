/*
 * As much HTTP as Puppet's CA needs, with no I/O. Requests are HTTP/1.0, so a response is never
 * chunked and ends with its connection. The response is distrusted.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/buffer.h"
#include "common/base/error.h"

#define HTTP_OK 200
#define HTTP_NOT_FOUND 404

struct http_response {
    int status;
    struct buffer body;
};

/* A PUT of `body`, or a GET if that is NULL. `authority` and `path` need no escaping. */
void http_format(struct buffer *out, const char *authority, const char *path,
                 const struct buffer *body);
/* For a whole response. An error reads on from "it sent". Free the body either way. */
bool http_parse(struct http_response *response, const struct buffer *bytes, struct error *error);
