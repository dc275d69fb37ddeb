#include "trigger/targets/host.h"

#include <stdlib.h>

#include "common/base/alloc.h"

const char *host_address(const struct host *host)
{
    return host->address ? host->address : host->name;
}

const char *host_certname(const struct host *host)
{
    return host->certname ? host->certname : host->name;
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
