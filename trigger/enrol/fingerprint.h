/* SHA-256 fingerprints, in the form that Puppet prints: "0A:1B:...". */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"
#include "common/tls/mbed.h"

struct fingerprint {
    char text[3 * MBED_SHA256_SIZE];
};

struct fingerprint fingerprint_of(struct der bytes);
/* As pasted: in either case, with or without colons, and perhaps after "(SHA256)" or "SHA256:". */
bool fingerprint_parse(const char *text, struct fingerprint *fingerprint, struct error *error);
