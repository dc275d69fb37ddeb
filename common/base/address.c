#include "common/base/address.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/units.h"

#define IPV4_AT 12

static struct in6_addr mapped(struct in_addr ipv4)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(address.s6_addr + IPV4_AT, &ipv4, sizeof ipv4);
    return address;
}

bool address_parse(const char *text, struct in6_addr *address)
{
    struct in_addr ipv4;
    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, address) == 1;
    *address = mapped(ipv4);
    return true;
}

bool address_parse_zoned(const char *text, struct in6_addr *address, const char **zone)
{
    const char *percent = strchrnul(text, '%');
    *zone = percent + (*percent == '%');
    char *plain = xstrndup(text, (size_t)(percent - text));
    bool ok = address_parse(plain, address);
    free(plain);
    return ok && (!*percent || (!IN6_IS_ADDR_V4MAPPED(address) && strlen(*zone) < IF_NAMESIZE &&
                                text_made_of(*zone, TEXT_ALNUM "._-")));
}

struct in6_addr address_of(const struct sockaddr *peer)
{
    if (peer->sa_family == AF_INET)
        return mapped(((const struct sockaddr_in *)peer)->sin_addr);
    if (peer->sa_family == AF_INET6)
        return ((const struct sockaddr_in6 *)peer)->sin6_addr;
    return in6addr_any;
}

struct address_text address_format(const struct in6_addr *address)
{
    struct address_text result;
    if (IN6_IS_ADDR_V4MAPPED(address))
        inet_ntop(AF_INET, address->s6_addr + IPV4_AT, result.text, sizeof result.text);
    else
        inet_ntop(AF_INET6, address, result.text, sizeof result.text);
    return result;
}

bool address_split(const char *text, char **host, int *port, struct error *error)
{
    const char *start = text;
    const char *end = strchr(text, ':');
    const char *rest = end;
    if (text[0] == '[') {
        end = strchr(++start, ']');
        if (!end || (end[1] && end[1] != ':'))
            return error_set(error, "\"%s\" is not of the form [address]:port", text);
        rest = end + 1;
    } else if (!end || strchr(end + 1, ':')) {
        rest = end = text + strlen(text);
    }
    int64_t number = *port;
    if (*rest && !units_number(rest + 1, 1, 65535, &number, error))
        return error_set(error, "the port in \"%s\" is not a number from 1 to 65535", text);
    *host = xstrndup(start, (size_t)(end - start));
    *port = (int)number;
    return true;
}

bool network_parse(const char *text, struct network *network, struct error *error)
{
    const char *slash = strchrnul(text, '/');
    char *address = xstrndup(text, (size_t)(slash - text));
    int width = strchr(address, ':') ? 128 : 32;
    int64_t bits = width;
    bool ok = address_parse(address, &network->address) &&
              (!*slash || units_number(slash + 1, 0, width, &bits, error));
    free(address);
    network->bits = 128 - width + (int)bits;
    return ok || error_set(error, "\"%s\" is not an address or a network like 192.0.2.0/24", text);
}

bool network_contains(const struct network *network, const struct in6_addr *address)
{
    /* An IPv6 network such as ::/0 holds no IPv4 address, however we keep those. */
    if (IN6_IS_ADDR_V4MAPPED(address) && network->bits < IPV4_AT * 8)
        return false;
    size_t whole = (size_t)network->bits / 8;
    int spare = network->bits % 8;
    if (memcmp(network->address.s6_addr, address->s6_addr, whole) != 0)
        return false;
    return !spare ||
           (network->address.s6_addr[whole] ^ address->s6_addr[whole]) >> (8 - spare) == 0;
}
