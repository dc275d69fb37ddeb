/*
 * See encode.h, and RFC 5280 and RFC 2986 for the structures. A constructed value is written by
 * noting where it starts, adding its parts, and then calling wrap().
 */
#include "common/tls/encode.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/address.h"
#include "common/base/clock.h"
#include "common/tls/certificate.h"
#include "common/tls/key.h"
#include "common/tls/pem.h"

#define OID_KEY_ID DER_TEXT("\x55\x1d\x0e")
#define OID_KEY_USAGE DER_TEXT("\x55\x1d\x0f")
#define OID_BASIC_CONSTRAINTS DER_TEXT("\x55\x1d\x13")
#define OID_AUTHORITY_KEY_ID DER_TEXT("\x55\x1d\x23")
#define OID_EXTENDED_USAGE DER_TEXT("\x55\x1d\x25")
#define OID_RSA_SHA256 DER_TEXT("\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0b")
#define OID_ECDSA_SHA256 DER_TEXT("\x2a\x86\x48\xce\x3d\x04\x03\x02")

#define SERIAL_BYTES 16
#define KEY_ID_BYTES 20
#define TAG_KEY_ID 0x80

static void wrap(struct buffer *out, size_t start, int tag)
{
    size_t length = out->length - start, size = 2;
    unsigned char header[2 + sizeof length] = {(unsigned char)tag, (unsigned char)length};
    if (length >= 0x80) {
        for (size_t rest = length; rest; rest >>= 8)
            size++;
        header[1] = (unsigned char)(0x80 | (size - 2));
        for (size_t at = 2; at < size; at++)
            header[at] = (unsigned char)(length >> 8 * (size - 1 - at));
    }
    buffer_add(out, header, size);
    memmove(out->data + start + size, out->data + start, length);
    memcpy(out->data + start, header, size);
}

static void put_raw(struct buffer *out, struct der bytes)
{
    buffer_add(out, bytes.bytes, bytes.length);
}

static void put(struct buffer *out, int tag, struct der contents)
{
    size_t start = out->length;
    put_raw(out, contents);
    wrap(out, start, tag);
}

static void put_text(struct buffer *out, int tag, const char *text)
{
    put(out, tag, (struct der){(const unsigned char *)text, strlen(text)});
}

/* From an even number of hexadecimal digits. */
static void put_integer(struct buffer *out, const char *hex)
{
    size_t start = out->length;
    while (hex[0] == '0' && hex[1] == '0' && hex[2])
        hex += 2;
    if (hex[0] > '7')
        buffer_add_char(out, '\0'); /* or it would be negative */
    for (; hex[0] && hex[1]; hex += 2)
        buffer_add_char(out, (char)strtol((char[]){hex[0], hex[1], '\0'}, NULL, 16));
    wrap(out, start, DER_INTEGER);
}

static void put_time(struct buffer *out, int64_t wall_ms)
{
    struct tm at = clock_to_calendar(wall_ms);
    char text[80];
    snprintf(text, sizeof text, "%04d%02d%02d%02d%02d%02dZ", at.tm_year + 1900, at.tm_mon + 1,
             at.tm_mday, at.tm_hour, at.tm_min, at.tm_sec);
    if (at.tm_year + 1900 < 2050)
        put_text(out, DER_UTC_TIME, text + 2);
    else
        put_text(out, DER_LONG_TIME, text);
}

static void put_name(struct buffer *out, const char *common_name)
{
    size_t start = out->length;
    put(out, DER_OID, OID_COMMON_NAME);
    put_text(out, DER_UTF8, common_name);
    wrap(out, start, DER_SEQUENCE);
    wrap(out, start, DER_SET);
    wrap(out, start, DER_SEQUENCE);
}

static void put_algorithm(struct buffer *out, const mbedtls_pk_context *key)
{
    size_t start = out->length;
    put(out, DER_OID, mbed_key_is_rsa(key) ? OID_RSA_SHA256 : OID_ECDSA_SHA256);
    if (mbed_key_is_rsa(key))
        put_text(out, DER_NULL, "");
    wrap(out, start, DER_SEQUENCE);
}

/* Empties `value`. */
static void put_extension(struct buffer *out, struct der oid, bool critical, struct buffer *value)
{
    size_t start = out->length;
    put(out, DER_OID, oid);
    if (critical)
        put_text(out, DER_BOOLEAN, "\xff");
    put(out, DER_OCTETS, der_of(value));
    wrap(out, start, DER_SEQUENCE);
    buffer_free(value);
}

static void put_alt_names(struct buffer *out, const struct strlist *names)
{
    struct buffer value = {0};
    for (size_t i = 0; i < names->count; i++) {
        struct in6_addr address;
        if (!address_parse(names->items[i], &address))
            put_text(&value, DER_SAN_DNS, names->items[i]);
        else if (IN6_IS_ADDR_V4MAPPED(&address))
            put(&value, DER_SAN_IP, (struct der){address.s6_addr + 12, 4});
        else
            put(&value, DER_SAN_IP, (struct der){address.s6_addr, sizeof address});
    }
    wrap(&value, 0, DER_SEQUENCE);
    put_extension(out, OID_ALT_NAMES, false, &value);
}

/* Lets OpenSSL tell two CAs of one name apart. */
static void put_authority_key_id(struct buffer *out, const struct issuer *issuer)
{
    struct der id;
    struct buffer value = {0};
    if (der_find_extension(DER_OF(issuer->certificate.v3_ext), OID_KEY_ID, &id) != 1 ||
        !der_take(&id, DER_OCTETS, &id))
        return;
    put(&value, TAG_KEY_ID, id);
    wrap(&value, 0, DER_SEQUENCE);
    put_extension(out, OID_AUTHORITY_KEY_ID, false, &value);
}

static void put_ca_extensions(struct buffer *out)
{
    struct buffer value = {0};
    put_text(&value, DER_BOOLEAN, "\xff");
    put_integer(&value, "00"); /* no CAs below it */
    wrap(&value, 0, DER_SEQUENCE);
    put_extension(out, OID_BASIC_CONSTRAINTS, true, &value);
    put(&value, DER_BITS, DER_TEXT("\x01\x06")); /* keyCertSign and cRLSign */
    put_extension(out, OID_KEY_USAGE, true, &value);
}

static void put_leaf_extensions(struct buffer *out, const struct subject *subject)
{
    struct buffer value = {0};
    put_text(&value, DER_SEQUENCE, "");
    put_extension(out, OID_BASIC_CONSTRAINTS, true, &value);
    put(&value, DER_BITS, DER_TEXT("\x07\x80")); /* digitalSignature */
    put_extension(out, OID_KEY_USAGE, true, &value);
    if (subject->server)
        put(&value, DER_OID, OID_SERVER_AUTH);
    if (subject->client)
        put(&value, DER_OID, OID_CLIENT_AUTH);
    wrap(&value, 0, DER_SEQUENCE);
    put_extension(out, OID_EXTENDED_USAGE, false, &value);
    if (subject->alt_names->count)
        put_alt_names(out, subject->alt_names);
    if (subject->role) {
        put_text(&value, DER_UTF8, subject->role);
        put_extension(out, OID_PP_AUTH_ROLE, false, &value);
    }
}

static bool put_key(struct buffer *out, mbedtls_pk_context *key, struct error *error)
{
    return key_write_public(key, out) || error_set(error, "cannot encode the public key");
}

/* Takes the fields of what is to be signed, and empties `body`. */
static bool sign(struct buffer *body, mbedtls_pk_context *key, const char *label,
                 struct buffer *out, struct error *error)
{
    wrap(body, 0, DER_SEQUENCE);
    struct buffer signature = {0};
    buffer_add_char(&signature, '\0'); /* no unused bits */
    int code = mbed_sign(key, body->data, body->length, &signature);
    put_algorithm(body, key);
    put(body, DER_BITS, der_of(&signature));
    wrap(body, 0, DER_SEQUENCE);
    if (!code)
        pem_write(out, label, der_of(body));
    buffer_free(&signature);
    buffer_free(body);
    return !code || error_set(error, "cannot sign: %s", mbed_explain(code).text);
}

void encode_new_serial(char serial[TLS_SERIAL_SIZE])
{
    unsigned char bytes[SERIAL_BYTES];
    mbed_random(bytes, sizeof bytes);
    bytes[0] = (bytes[0] & 0x3f) | 0x40; /* positive, and always of this length */
    certificate_serial((struct der){bytes, sizeof bytes}, serial);
}

bool encode_certificate(const struct subject *subject, struct issuer *issuer, struct buffer *out,
                        struct error *error)
{
    mbedtls_pk_context *signer = issuer ? &issuer->key : subject->key;
    struct buffer body = {0}, value = {0};
    put_integer(&body, "02"); /* version 3 */
    wrap(&body, 0, DER_CONTEXT);
    put_integer(&body, subject->serial);
    put_algorithm(&body, signer);
    if (issuer)
        put_raw(&body, DER_OF(issuer->certificate.subject_raw));
    else
        put_name(&body, subject->name);
    size_t start = body.length;
    put_time(&body, subject->valid_from);
    put_time(&body, subject->valid_until);
    wrap(&body, start, DER_SEQUENCE);
    put_name(&body, subject->name);
    start = body.length;
    if (!put_key(&body, subject->key, error)) {
        buffer_free(&body);
        return false;
    }
    unsigned char key_id[MBED_SHA256_SIZE];
    mbed_sha256(body.data + start, body.length - start, key_id);

    start = body.length;
    if (issuer) {
        put_leaf_extensions(&body, subject);
        put_authority_key_id(&body, issuer);
    } else {
        put_ca_extensions(&body);
    }
    put(&value, DER_OCTETS, (struct der){key_id, KEY_ID_BYTES});
    put_extension(&body, OID_KEY_ID, false, &value);
    wrap(&body, start, DER_SEQUENCE);
    wrap(&body, start, DER_CONTEXT + 3);
    return sign(&body, signer, PEM_CERTIFICATE, out, error);
}

bool encode_request(const struct subject *subject, struct buffer *out, struct error *error)
{
    struct buffer body = {0};
    put_integer(&body, "00");
    put_name(&body, subject->name);
    if (!put_key(&body, subject->key, error)) {
        buffer_free(&body);
        return false;
    }
    size_t attributes = body.length;
    if (subject->alt_names->count) {
        put(&body, DER_OID, OID_EXTENSION_REQUEST);
        size_t extensions = body.length;
        put_alt_names(&body, subject->alt_names);
        wrap(&body, extensions, DER_SEQUENCE);
        wrap(&body, extensions, DER_SET);
        wrap(&body, attributes, DER_SEQUENCE);
    }
    wrap(&body, attributes, DER_CONTEXT);
    return sign(&body, subject->key, PEM_REQUEST, out, error);
}

bool encode_crl(const struct revocation_list *list, struct issuer *issuer, struct buffer *out,
                struct error *error)
{
    struct buffer body = {0}, value = {0};
    put_integer(&body, "01"); /* version 2 */
    put_algorithm(&body, &issuer->key);
    put_raw(&body, DER_OF(issuer->certificate.subject_raw));
    put_time(&body, list->issued_at);
    put_time(&body, list->expires_at);
    size_t start = body.length;
    for (size_t i = 0; i < list->count; i++) {
        size_t entry = body.length;
        put_integer(&body, list->items[i].serial);
        put_time(&body, list->items[i].revoked_at);
        wrap(&body, entry, DER_SEQUENCE);
    }
    if (list->count)
        wrap(&body, start, DER_SEQUENCE);

    char number[17];
    snprintf(number, sizeof number, "%016llX", (unsigned long long)list->number);
    start = body.length;
    put_authority_key_id(&body, issuer);
    put_integer(&value, number);
    put_extension(&body, OID_CRL_NUMBER, false, &value);
    wrap(&body, start, DER_SEQUENCE);
    wrap(&body, start, DER_CONTEXT);
    return sign(&body, &issuer->key, PEM_CRL, out, error);
}
