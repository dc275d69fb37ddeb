/* Lines of JSON, as sent between the programs (docs/protocol.md) and as kept in records. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/error.h"

#define WIRE_VERSION 1
/*
 * Within the version, what a node knows: the first revision is that of release 1.0.0. A node says
 * that it knows the second by agreeing to this ALPN name in the TLS handshake.
 */
#define WIRE_REVISION_FIRST 1
#define WIRE_REVISION 2
#define WIRE_REVISION_ALPN "rouse/1.2"
#define WIRE_PORT 8139
/* Both count the newline. */
#define WIRE_REQUEST_MAX ((size_t)64 << 10)
#define WIRE_REPLY_MAX ((size_t)256 << 10)
/* The most bytes of output, or of a CRL, in one line. */
#define WIRE_CHUNK_MAX ((size_t)32 << 10)
#define WIRE_CRL_MAX ((size_t)8 << 20)
#define WIRE_VALUE_MAX 4096
#define WIRE_REASON_MAX 1024
/* What a double holds exactly, which also leaves room for sums. */
#define WIRE_NUMBER_MAX (INT64_C(1) << 53)

/* Returns a new object, or NULL. Repeated keys, NUL and deep nesting are refused. */
json_t *wire_parse(const char *line, size_t length, struct error *error);
/* Adds the message and a newline. */
void wire_format(struct buffer *out, const json_t *message);

/* A member of that type, else NULL, `otherwise` or false. `object` may be NULL. */
const char *wire_text(const json_t *object, const char *key);
int64_t wire_number(const json_t *object, const char *key, int64_t otherwise);
bool wire_flag(const json_t *object, const char *key);

/* A JSON string from any bytes: what is not UTF-8 becomes U+FFFD. */
json_t *wire_string(const char *bytes, size_t length);
/* Sets a member through wire_string(). A NULL text sets nothing. */
void wire_set_text(json_t *object, const char *key, const char *text);
void wire_set_number(json_t *object, const char *key, int64_t number);

/* Carries bytes exactly: as "data" when they are text, otherwise as "base64". */
void wire_set_bytes(json_t *object, const char *bytes, size_t length);
/* Adds them to `out`. False if the message has neither member in a valid form. */
bool wire_get_bytes(const json_t *object, struct buffer *out);
