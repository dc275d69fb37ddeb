/*
 * Raw output (docs/protocol.md): a line of JSON without the bytes, a tab, and then the bytes with
 * only three of them escaped. As a JSON string or as base64 they would cost more than TLS does.
 */
#pragma once

#include <stdbool.h>

#include "common/base/buffer.h"

#define RAW_SEPARATOR '\t'

/* The separator in a line, or NULL. It counts only right after the JSON of an output line. */
const char *raw_find(const char *line, size_t length);
void raw_encode(struct buffer *out, const char *bytes, size_t length);
/* Adds the bytes. False if raw_encode() cannot have made the text. */
bool raw_decode(struct buffer *out, const char *text, size_t length);
