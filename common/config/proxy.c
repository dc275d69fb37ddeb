#include "common/config/proxy.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/base/address.h"
#include "common/base/text.h"

#define SOCKS_PORT 1080
#define HTTP_PORT 80

/* Undoes %XX. NULL if that is malformed, or the result has a NUL or is too long. */
static char *url_decode(const char *text, const char *end)
{
    struct buffer out = {0};
    bool ok = true;
    for (; ok && text < end; text++) {
        char byte = *text;
        if (byte == '%') {
            ok = end - text > 2 && strspn(text + 1, TEXT_DIGITS "abcdefABCDEF") >= 2;
            byte = (char)(ok ? strtol((char[]){text[1], text[2], '\0'}, NULL, 16) : 0);
            text += ok ? 2 : 0;
        }
        ok = ok && byte && out.length < PROXY_LOGIN_MAX;
        buffer_add_char(&out, byte);
    }
    if (!ok)
        buffer_free(&out);
    return ok ? buffer_take(&out) : NULL;
}

static bool parse_login(const char *text, const char *end, struct proxy *proxy, struct error *error)
{
    const char *colon = memchr(text, ':', (size_t)(end - text));
    if (colon && colon > text) {
        proxy->user = url_decode(text, colon);
        proxy->password = url_decode(colon + 1, end);
    }
    return (proxy->user && proxy->password) ||
           error_set(error,
                     "a proxy's login is USER:PASSWORD@, each up to %d bytes, with %%25 for a %%",
                     PROXY_LOGIN_MAX);
}

static bool parse_place(const char *text, struct proxy *proxy, struct error *error)
{
    char *place = xstrndup(text, strlen(text) - text_ends(text, "/"));
    bool ok = address_split(place, &proxy->host, &proxy->port, error) &&
              text_made_of(proxy->host, TEXT_ALNUM ".-_:%");
    free(place);
    return ok ||
           error_set(error,
                     "the proxy is not of the form %s://HOST:PORT, with a port from 1 to 65535",
                     proxy->kind == PROXY_HTTP ? "http" : "socks5");
}

static bool has_scheme(const char *url, const char *scheme)
{
    return strncasecmp(url, scheme, strlen(scheme)) == 0;
}

bool proxy_parse(const char *url, struct proxy *proxy, struct error *error)
{
    *proxy = (struct proxy){.kind = PROXY_SOCKS, .port = SOCKS_PORT};
    if (has_scheme(url, "http://"))
        *proxy = (struct proxy){.kind = PROXY_HTTP, .port = HTTP_PORT};
    else if (!has_scheme(url, "socks5://") && !has_scheme(url, "socks5h://"))
        return error_set(error, "a proxy is given as socks5://HOST:PORT or http://HOST:PORT");
    const char *rest = strchr(url, '/') + 2;
    const char *at = strrchr(rest, '@');
    return (!at || parse_login(rest, at, proxy, error)) &&
           parse_place(at ? at + 1 : rest, proxy, error);
}

void proxy_free(struct proxy *proxy)
{
    free(proxy->host);
    free(proxy->user);
    free(proxy->password);
    *proxy = (struct proxy){0};
}
