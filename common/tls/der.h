/* A bounds-checked reader for the few DER structures that the library leaves unparsed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"

/* Borrowed bytes. */
struct der {
    const unsigned char *bytes;
    size_t length;
};

#define DER_TEXT(literal) ((struct der){(const unsigned char *)(literal), sizeof(literal) - 1})
/* From one of the library's buffers. */
#define DER_OF(field) ((struct der){(field).p, (field).len})

enum der_tag {
    DER_BOOLEAN = 0x01,
    DER_INTEGER = 0x02,
    DER_BITS = 0x03,
    DER_OCTETS = 0x04,
    DER_NULL = 0x05,
    DER_OID = 0x06,
    DER_UTF8 = 0x0c,
    DER_PRINTABLE = 0x13,
    DER_IA5 = 0x16,
    DER_UTC_TIME = 0x17,
    DER_LONG_TIME = 0x18,
    DER_SEQUENCE = 0x30,
    DER_SET = 0x31,
    DER_SAN_EMAIL = 0x81,
    DER_SAN_DNS = 0x82,
    DER_SAN_URI = 0x86,
    DER_SAN_IP = 0x87,
    DER_CONTEXT = 0xa0, /* plus the field's number */
};

#define OID_COMMON_NAME DER_TEXT("\x55\x04\x03")
#define OID_DOMAIN_COMPONENT DER_TEXT("\x09\x92\x26\x89\x93\xf2\x2c\x64\x01\x19")
#define OID_ALT_NAMES DER_TEXT("\x55\x1d\x11")
#define OID_CRL_NUMBER DER_TEXT("\x55\x1d\x14")
#define OID_NAME_CONSTRAINTS DER_TEXT("\x55\x1d\x1e")
#define OID_SERVER_AUTH DER_TEXT("\x2b\x06\x01\x05\x05\x07\x03\x01")
#define OID_CLIENT_AUTH DER_TEXT("\x2b\x06\x01\x05\x05\x07\x03\x02")
#define OID_EXTENSION_REQUEST DER_TEXT("\x2a\x86\x48\x86\xf7\x0d\x01\x09\x0e")
/* 1.3.6.1.4.1.34380.1.3.13 */
#define OID_PP_AUTH_ROLE DER_TEXT("\x2b\x06\x01\x04\x01\x82\x8c\x4c\x01\x03\x0d")

struct der der_of(const struct buffer *buffer);
struct der der_of_text(const char *text);
bool der_equal(struct der a, struct der b);
/* Both move `from` past one element, or fail and leave it alone. `contents` may be `from`. */
bool der_next(struct der *from, int *tag, struct der *contents);
bool der_take(struct der *from, int tag, struct der *contents);
/* The contents of an INTEGER that is small and not negative. */
bool der_number(struct der contents, int64_t *number);
/* How often an encoded list of extensions has that one, or -1 if it is malformed. */
int der_find_extension(struct der extensions, struct der oid, struct der *value);
