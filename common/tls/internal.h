/* What the files of common/tls/ share, and nobody else needs. */
#pragma once

#include "common/tls/endpoint.h"
#include "common/tls/mbed.h"
#include "common/tls/sessions.h"
#include "common/tls/trust.h"

struct tls_credentials {
    struct trust trust;
    mbedtls_x509_crt chain;
    mbedtls_pk_context key;
    struct tls_identity identity;
    char *cert_file;
    char *key_file;
    bool key_was_encrypted;
    /* What tls_credentials_check_own() found, for each side. */
    bool own_checked[2];
    char *own_trouble[2];
};

struct tls_endpoint {
    struct tls_credentials *credentials;
    enum tls_side side;
    int64_t session_lifetime_ms;
    mbedtls_ssl_config config;
    struct mbed_cache cache;
    struct sessions sessions;
    /* The cache's callbacks are not told which connection they serve. */
    struct channel *shaking;
};
