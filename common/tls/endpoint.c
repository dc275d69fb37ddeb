#include "common/tls/endpoint.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/tls/conn.h"

struct tls_endpoint *tls_endpoint_new(struct tls_credentials *credentials, enum tls_side side,
                                      int64_t session_lifetime_ms)
{
    struct tls_endpoint *endpoint = xcalloc(1, sizeof *endpoint);
    mbedtls_ssl_config *config = &endpoint->config;
    endpoint->credentials = credentials;
    endpoint->side = side;
    endpoint->session_lifetime_ms = session_lifetime_ms;
    mbed_keep_tables(&credentials->key);
    mbed_keep_tables(&credentials->chain.pk);
    for (mbedtls_x509_crt *authority = &credentials->trust.bundle; authority;
         authority = authority->next)
        mbed_keep_tables(&authority->pk);
    mbedtls_ssl_config_init(config);
    int code = mbed_configure(config, side == TLS_SERVER);
    if (!code)
        code = mbedtls_ssl_conf_own_cert(config, &credentials->chain, &credentials->key);
    if (code) { /* only for why_none of memory */
        fprintf(stderr, "cannot set up TLS: %s\n", mbed_explain(code).text);
        abort();
    }
    mbedtls_ssl_conf_authmode(config, MBEDTLS_SSL_VERIFY_REQUIRED);
    mbedtls_ssl_conf_ca_chain(config, &credentials->trust.bundle, NULL);
    mbedtls_ssl_conf_cert_profile(config, mbed_profile());
    /* Told which CAs are wanted, some clients send nothing instead of learning "unknown CA". */
    mbedtls_ssl_conf_cert_req_ca_list(config, MBEDTLS_SSL_CERT_REQ_CA_LIST_DISABLED);
    if (side == TLS_SERVER && session_lifetime_ms > 0) {
        endpoint->cache = (struct mbed_cache){conn_keep_session, conn_find_session, endpoint};
        mbed_use_cache(config, &endpoint->cache);
    }
    return endpoint;
}

void tls_endpoint_free(struct tls_endpoint *endpoint)
{
    if (!endpoint)
        return;
    tls_sessions_free(&endpoint->sessions);
    mbedtls_ssl_config_free(&endpoint->config);
    free(endpoint);
}
