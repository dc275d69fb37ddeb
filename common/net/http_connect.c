#include "common/net/http_connect.h"

#include <netinet/in.h>
#include <resolv.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

#define VERSION "HTTP/1."
#define CODE_AT (sizeof VERSION + 1)

static void add_login(struct buffer *out, const struct proxy *proxy)
{
    char encoded[4 * PROXY_LOGIN_MAX];
    char *login = xasprintf("%s:%s", proxy->user, proxy->password);
    b64_ntop((const unsigned char *)login, strlen(login), encoded, sizeof encoded);
    buffer_printf(out, "Proxy-Authorization: Basic %s\r\n", encoded);
    free(login);
}

void http_connect_begin(struct http_connect *http, const struct proxy *proxy, const char *host,
                        int port, const char *title, struct buffer *out)
{
    *http = (struct http_connect){.proxy = proxy, .title = title};
    char *place = xasprintf(strchr(host, ':') ? "[%s]:%d" : "%s:%d", host, port);
    buffer_printf(out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", place, place);
    free(place);
    if (proxy->user)
        add_login(out, proxy);
    buffer_add_text(out, "\r\n");
}

size_t http_connect_wanted(const struct http_connect *http)
{
    return http->state != HTTP_CONNECTED;
}

static bool check_status(const struct http_connect *http, struct error *error)
{
    const char *code = http->status + CODE_AT;
    if (!text_starts(http->status, VERSION) || code[-1] != ' ' || strspn(code, TEXT_DIGITS) != 3)
        return error_set(error, "does not speak HTTP");
    if (code[0] == '2')
        return true;
    if (text_starts(code, "407"))
        return error_set(error, http->proxy->user ? "refused the user name or password"
                                                  : "wants a login: http://USER:PASSWORD@HOST");
    struct buffer shown = {0};
    text_escape(&shown, code, strlen(code), "");
    error_set(error, "does not connect to %s: %s", http->title, shown.data);
    buffer_free(&shown);
    return false;
}

bool http_connect_take(struct http_connect *http, char byte, struct error *error)
{
    if (++http->reply_length > HTTP_REPLY_MAX)
        return error_set(error, "sent a reply of more than %zu bytes", HTTP_REPLY_MAX);
    if (byte == '\r')
        return true;
    if (byte != '\n') {
        if (http->state == HTTP_STATUS && http->line_length + 1 < sizeof http->status)
            http->status[http->line_length] = byte;
        http->line_length++;
        return true;
    }
    if (http->state == HTTP_STATUS && !check_status(http, error))
        return false;
    http->state = http->line_length ? HTTP_HEADERS : HTTP_CONNECTED;
    http->line_length = 0;
    return true;
}
