#include "trigger/targets/host.h"

#include <stdlib.h>
#include <strings.h>

#include "common/base/alloc.h"

const char *host_address(const struct host *host)
{
    return host->address ? host->address : host->name;
}

const char *host_certname(const struct host *host)
{
    return host->certname ? host->certname : host->name;
}

const char *via_name(enum via via)
{
    static const char *const names[] = {[VIA_DIRECT] = "direct", [VIA_BROKER] = "broker"};
    return names[via];
}

bool via_parse(const char *text, enum via *via, struct error *error)
{
    for (enum via known = VIA_DIRECT; known <= VIA_BROKER; known++) {
        if (strcasecmp(text, via_name(known)) == 0) {
            *via = known;
            return true;
        }
    }
    return error_set(error, "\"%.100s\" is neither broker nor direct", text);
}

void host_free(struct host *host)
{
    free(host->name);
    free(host->address);
    free(host->certname);
    free(host->proxy);
    free(host->problem);
    *host = (struct host){0};
}

void hosts_add(struct hosts *hosts, const struct host *host)
{
    struct host added = {
        .name = xstrdup(host->name),
        .address = xstrdup_or_null(host->address),
        .certname = xstrdup_or_null(host->certname),
        .proxy = xstrdup_or_null(host->proxy),
        .problem = xstrdup_or_null(host->problem),
        .port = host->port,
        .via = host->via,
    };
    *ARRAY_PUSH(hosts->items, hosts->count) = added;
}

void hosts_free(struct hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        host_free(&hosts->items[i]);
    free(hosts->items);
    *hosts = (struct hosts){0};
}
