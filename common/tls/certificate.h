/* What one certificate says: its names, role and dates. Whether to believe it is for trust.h. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/strlist.h"
#include "common/tls/der.h"
#include "common/tls/files.h"
#include "common/tls/identity.h"
#include "common/tls/mbed.h"

struct name_text {
    char text[TLS_NAME_SIZE];
};

/* Adds every certificate of the file to `chain`. One that cannot be read fails them all. */
bool certificate_parse(mbedtls_x509_crt *chain, const struct tls_file *file, struct error *error);
/* False if it has critical name constraints: in a handshake the peer's library would refuse it. */
bool certificate_can_be_sent(const mbedtls_x509_crt *certificate);

/*
 * Fills in all that it can. Fails, with a phrase such as "has two common names", if the name or
 * the role could be misread. Having no name is no failure here.
 */
bool certificate_identify(const mbedtls_x509_crt *certificate, struct tls_identity *identity,
                          struct error *error);
bool certificate_common_name(const mbedtls_x509_name *subject, char name[TLS_NAME_SIZE],
                             struct error *error);
/* The encoded alternative names, which are empty if there are none. False if malformed. */
bool certificate_find_alt_names(struct der extensions, struct der *names);
/* Adds the DNS names and addresses among encoded extensions, escaped. False if malformed. */
bool certificate_alt_names(struct der extensions, struct strlist *names);
/* Whether it is for that host name or address. If not, a phrase lists what it is for. */
bool certificate_is_for(const mbedtls_x509_crt *certificate, const char *host, struct error *error);

/* Compares without regard to case. */
bool certificate_same_text(struct der a, struct der b);
/* "app1." and "app1" are one name. */
struct der certificate_without_final_dot(struct der name);
/* For a DNS alternative name: "*.example.com" covers one whole label, and "*.com" nothing. */
bool certificate_name_covers(struct der pattern, struct der host);

/* A subject or an issuer for messages: its common name, escaped and perhaps shortened. */
struct name_text certificate_label(const mbedtls_x509_name *name);
bool certificate_same_name(const mbedtls_x509_name *a, const mbedtls_x509_name *b);
void certificate_serial(struct der serial, char text[TLS_SERIAL_SIZE]);
/* Milliseconds since 1970. */
int64_t certificate_time(const mbedtls_x509_time *time);
