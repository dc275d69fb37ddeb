/* The members of struct tls_credentials, for the files of common/tls/ only. */
#pragma once

#include "common/tls/mbed.h"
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
