/* The settings that say where the listener is reached, and whom it trusts. */
#pragma once

#include <net/if.h>
#include <netinet/in.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/strlist.h"
#include "common/config/broker_settings.h"
#include "common/config/tls_paths.h"

/* The item of allow_from that lets in callers who come through the broker, and have no address. */
#define ALLOW_FROM_BROKER "broker"

struct fronts_settings {
    struct strlist listen;     /* empty: every address. Unused when sockets were inherited */
    struct strlist allow_from; /* empty: anyone */
    struct tls_paths tls;
    struct broker_settings broker;
    char *user; /* who the front becomes when started as root; NULL: rouse, or else nobody */
    int64_t session_lifetime_ms; /* 0 turns resumption off */
    char *state_dir;             /* holds the control socket and the pushed CRL */
    char *runtime_dir;           /* holds them when state_dir cannot; made on demand */
};
struct fronts_settings fronts_settings_copy(const struct fronts_settings *settings);
void fronts_settings_free(struct fronts_settings *settings);

/* One item of `listen`. */
struct listen_address {
    bool everywhere; /* "*" */
    struct in6_addr host;
    char zone[IF_NAMESIZE]; /* the interface of a link-local address; or empty */
    int port;
};
bool listen_parse(const char *item, struct listen_address *address, struct error *error);
bool listen_is_none(const struct strlist *listen);
/* These two are for a `check` in a settings table. */
bool listen_check(const char *item, struct error *error);
bool allow_from_check(const char *item, struct error *error);
