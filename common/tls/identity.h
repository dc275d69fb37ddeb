/* Who a certificate says its holder is. */
#pragma once

#include <stdint.h>

#define TLS_NAME_SIZE 256
#define TLS_SERIAL_SIZE 72
#define TLS_ISSUER_ID_SIZE 65

/* Every text is plain (see text_is_plain). */
struct tls_identity {
    char name[TLS_NAME_SIZE];           /* the one CN, in lower case */
    char role[TLS_NAME_SIZE];           /* pp_auth_role, or empty */
    char serial[TLS_SERIAL_SIZE];       /* in hexadecimal, as OpenSSL prints it */
    char issuer[TLS_NAME_SIZE];         /* the issuer's CN, for people */
    char issuer_id[TLS_ISSUER_ID_SIZE]; /* of a verified client; see issuer.h */
    int64_t expires_at;
};
