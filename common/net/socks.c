#include "common/net/socks.h"

#include <arpa/inet.h>
#include <assert.h>
#include <string.h>

#define VERSION 5
#define LOGIN_VERSION 1
#define METHOD_OPEN 0
#define METHOD_PASSWORD 2
#define COMMAND_CONNECT 1
#define TYPE_IPV4 1
#define TYPE_NAME 3
#define TYPE_IPV6 4
#define HEADER_SIZE 4
#define PORT_SIZE 2

static const char *const refusals[] = {
    [1] = "general failure",   [2] = "not allowed by its rules",  [3] = "network unreachable",
    [4] = "host unreachable",  [5] = "connection refused",        [6] = "timed out",
    [7] = "command not known", [8] = "kind of address not known",
};

static void add_counted(struct buffer *out, const char *text)
{
    buffer_add_char(out, (char)strlen(text));
    buffer_add_text(out, text);
}

void socks_begin(struct socks *socks, const struct proxy *proxy, const char *host, int port,
                 const char *title, struct buffer *out)
{
    *socks = (struct socks){.proxy = proxy, .host = host, .port = port, .title = title};
    char methods = proxy->user ? 2 : 1;
    buffer_add(out, (char[]){VERSION, methods, METHOD_OPEN, METHOD_PASSWORD}, 2 + (size_t)methods);
}

static bool ask_to_connect(struct socks *socks, struct buffer *out, struct error *error)
{
    if (strlen(socks->host) > SOCKS_TEXT_MAX)
        return error_set(error, "takes no name longer than %d bytes", SOCKS_TEXT_MAX);
    struct in6_addr address;
    buffer_add(out, (char[]){VERSION, COMMAND_CONNECT, 0}, 3);
    if (inet_pton(AF_INET, socks->host, &address) == 1) {
        buffer_add_char(out, TYPE_IPV4);
        buffer_add(out, &address, sizeof(struct in_addr));
    } else if (inet_pton(AF_INET6, socks->host, &address) == 1) {
        buffer_add_char(out, TYPE_IPV6);
        buffer_add(out, &address, sizeof address);
    } else {
        buffer_add_char(out, TYPE_NAME);
        add_counted(out, socks->host);
    }
    buffer_add(out, &(uint16_t){htons((uint16_t)socks->port)}, PORT_SIZE);
    socks->state = SOCKS_CONNECTING;
    return true;
}

static bool take_method(struct socks *socks, struct buffer *out, struct error *error)
{
    if (socks->reply[1] == METHOD_OPEN)
        return ask_to_connect(socks, out, error);
    if (socks->reply[1] != METHOD_PASSWORD || !socks->proxy->user)
        return error_set(error, socks->proxy->user ? "takes no login by password"
                                                   : "wants a login: socks5://USER:PASSWORD@HOST");
    buffer_add_char(out, LOGIN_VERSION);
    add_counted(out, socks->proxy->user);
    add_counted(out, socks->proxy->password);
    socks->state = SOCKS_LOGGING_IN;
    return true;
}

/* As far as the bytes so far tell. The verdict comes first, as some proxies send no more. */
static size_t reply_size(const struct socks *socks)
{
    if (socks->state != SOCKS_CONNECTING || socks->reply_length < 2)
        return 2;
    if (socks->reply_length <= HEADER_SIZE)
        return HEADER_SIZE + 1;
    if (socks->reply[3] == TYPE_NAME)
        return HEADER_SIZE + 1 + (size_t)socks->reply[HEADER_SIZE] + PORT_SIZE;
    return HEADER_SIZE + PORT_SIZE +
           (socks->reply[3] == TYPE_IPV4 ? sizeof(struct in_addr) : sizeof(struct in6_addr));
}

size_t socks_wanted(const struct socks *socks)
{
    return socks->state == SOCKS_CONNECTED ? 0 : reply_size(socks) - socks->reply_length;
}

static bool check_so_far(const struct socks *socks, struct error *error)
{
    const unsigned char *reply = socks->reply;
    if (socks->state != SOCKS_LOGGING_IN && reply[0] != VERSION)
        return error_set(error, "does not speak SOCKS5");
    if (socks->state == SOCKS_GREETED || socks->reply_length < 2)
        return true;
    if (socks->state == SOCKS_LOGGING_IN)
        return reply[1] == 0 || error_set(error, "refused the user name or password");
    if (reply[1] != 0)
        return error_set(error, "cannot reach %s: %s", socks->title,
                         reply[1] < COUNT_OF(refusals) ? refusals[reply[1]] : "no reason given");
    return socks->reply_length < HEADER_SIZE || reply[3] == TYPE_IPV4 || reply[3] == TYPE_NAME ||
           reply[3] == TYPE_IPV6 || error_set(error, "sent a malformed reply");
}

bool socks_take(struct socks *socks, const void *bytes, size_t length, struct buffer *out,
                struct error *error)
{
    assert(length && length <= socks_wanted(socks));
    memcpy(socks->reply + socks->reply_length, bytes, length);
    socks->reply_length += length;
    if (!check_so_far(socks, error))
        return false;
    if (socks_wanted(socks))
        return true;
    socks->reply_length = 0;
    if (socks->state == SOCKS_GREETED)
        return take_method(socks, out, error);
    if (socks->state == SOCKS_LOGGING_IN)
        return ask_to_connect(socks, out, error);
    socks->state = SOCKS_CONNECTED;
    return true;
}
