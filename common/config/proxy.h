/* The URL of a proxy. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

/* For each of the user and the password. */
#define PROXY_LOGIN_MAX 255

enum proxy_kind {
    PROXY_SOCKS,
    PROXY_HTTP,
};

struct proxy {
    enum proxy_kind kind;
    char *host;
    int port;
    char *user; /* NULL, or set along with the password */
    char *password;
};

/*
 * "socks5://[USER:PASSWORD@]HOST[:PORT]", or the same with http://. With socks5h:// it means the
 * same: the proxy always looks up names, since those behind a bastion are seldom known in front of
 * it. No error quotes a password. Free the result either way.
 */
bool proxy_parse(const char *url, struct proxy *proxy, struct error *error);
void proxy_free(struct proxy *proxy);
