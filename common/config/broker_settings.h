/* The [broker] section, which is the same in roused.conf and in rouse.conf. */
#pragma once

#include "common/base/strlist.h"
#include "common/config/tls_paths.h"

#define BROKER_PORT 4222
#define BROKER_URLS_MAX 16
/* Both count the NUL. */
#define BROKER_URL_SIZE 280
#define BROKER_PROXY_SIZE 2048

/* Start from {0}, which is no broker. */
struct broker_settings {
    struct strlist urls;
    char *proxy; /* or NULL */
    char *ca;    /* these three are NULL where the file of [tls] serves */
    char *cert;
    char *key;
};

/* Free the settings either way. */
bool broker_settings_read(struct broker_settings *settings, const struct ini_section *section,
                          struct error *error);
struct broker_settings broker_settings_copy(const struct broker_settings *settings);
void broker_settings_free(struct broker_settings *settings);
/* The files for TLS to the broker, borrowed from both. A CA of its own comes without a CRL. */
struct tls_paths broker_tls_paths(const struct broker_settings *settings,
                                  const struct tls_paths *tls);

/* "nats://HOST[:PORT]", the same with tls://, or HOST[:PORT] alone. The caller frees `host`. */
bool broker_url_parse(const char *url, char **host, int *port, struct error *error);
