#include "common/net/lookup.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

static const struct addrinfo *next_of(const struct addrinfo *entry, int family)
{
    while (entry && entry->ai_family != family)
        entry = entry->ai_next;
    return entry;
}

static int resolve(const char *name, int flags, struct addresses *found)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = flags};
    struct addrinfo *list;
    int status = getaddrinfo(name, NULL, &hints, &list);
    if (status != 0)
        return status;
    /* Taking turns, so that a broken family costs one try and not all of its addresses. */
    const struct addrinfo *next[] = {next_of(list, AF_INET), next_of(list, AF_INET6)};
    memset(found, 0, sizeof *found);
    for (bool turn = list->ai_family == AF_INET6;
         (next[0] || next[1]) && found->count < ADDRESSES_MAX; turn = !turn) {
        const struct addrinfo *entry = next[turn];
        if (!entry)
            continue;
        memcpy(&found->items[found->count++], entry->ai_addr, entry->ai_addrlen);
        next[turn] = next_of(entry->ai_next, entry->ai_family);
    }
    freeaddrinfo(list);
    return found->count ? 0 : EAI_NODATA;
}

bool lookup_numeric(const char *name, struct addresses *found)
{
    return resolve(name, AI_NUMERICHOST, found) == 0;
}

bool lookup_blocking(const char *name, struct addresses *found, struct error *cause)
{
    int status = resolve(name, 0, found);
    return status == 0 ||
           error_set(cause, "%s", status == EAI_SYSTEM ? strerror(errno) : gai_strerror(status));
}
