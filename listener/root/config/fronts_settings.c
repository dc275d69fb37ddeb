#include "listener/root/config/fronts_settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/address.h"
#include "common/protocol/wire.h"

struct fronts_settings fronts_settings_copy(const struct fronts_settings *settings)
{
    const struct tls_paths *tls = &settings->tls;
    return (struct fronts_settings){
        .listen = strlist_copy(&settings->listen),
        .allow_from = strlist_copy(&settings->allow_from),
        .tls = {.ca = xstrdup(tls->ca),
                .cert = xstrdup(tls->cert),
                .key = xstrdup(tls->key),
                .crl = xstrdup(tls->crl),
                .leaf_only = tls->leaf_only},
        .broker = broker_settings_copy(&settings->broker),
        .user = xstrdup_or_null(settings->user),
        .session_lifetime_ms = settings->session_lifetime_ms,
        .state_dir = xstrdup(settings->state_dir),
        .runtime_dir = xstrdup(settings->runtime_dir),
    };
}

void fronts_settings_free(struct fronts_settings *settings)
{
    strlist_free(&settings->listen);
    strlist_free(&settings->allow_from);
    settings_free(tls_paths_table, &settings->tls);
    broker_settings_free(&settings->broker);
    free(settings->user);
    free(settings->state_dir);
    free(settings->runtime_dir);
    *settings = (struct fronts_settings){0};
}

bool listen_parse(const char *item, struct listen_address *address, struct error *error)
{
    char *host;
    *address = (struct listen_address){.port = WIRE_PORT};
    if (!address_split(item, &host, &address->port, error))
        return false;
    address->everywhere = strcmp(host, "*") == 0;
    const char *zone = "";
    bool ok = address->everywhere || address_parse_zoned(host, &address->host, &zone);
    snprintf(address->zone, sizeof address->zone, "%s", zone);
    free(host);
    return ok || error_set(error,
                           "\"%s\" is not a numeric address like 192.0.2.7:8139, "
                           "[::1]:8139 or *:8139",
                           item);
}

bool listen_check(const char *item, struct error *error)
{
    struct listen_address address;
    return strcasecmp(item, SETTING_NONE) == 0 || listen_parse(item, &address, error);
}

bool listen_is_none(const struct strlist *listen)
{
    return listen->count == 1 && strcasecmp(listen->items[0], SETTING_NONE) == 0;
}

bool allow_from_check(const char *item, struct error *error)
{
    struct network network;
    return strcasecmp(item, ALLOW_FROM_BROKER) == 0 || network_parse(item, &network, error);
}
