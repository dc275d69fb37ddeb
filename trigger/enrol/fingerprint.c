#include "trigger/enrol/fingerprint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

static struct fingerprint format(const unsigned char digest[MBED_SHA256_SIZE])
{
    struct fingerprint fingerprint;
    /* The last colon does not fit. */
    for (size_t i = 0; i < MBED_SHA256_SIZE; i++)
        snprintf(fingerprint.text + 3 * i, sizeof fingerprint.text - 3 * i, "%02X:", digest[i]);
    return fingerprint;
}

struct fingerprint fingerprint_of(struct der bytes)
{
    unsigned char digest[MBED_SHA256_SIZE];
    mbed_sha256(bytes.bytes, bytes.length, digest);
    return format(digest);
}

bool fingerprint_parse(const char *text, struct fingerprint *fingerprint, struct error *error)
{
    struct buffer bare = {0};
    for (const char *at = text; *at; at++)
        if (!strchr(" \t\r\n:()", *at))
            buffer_add_char(&bare, *at);
    char *lower = text_lower(buffer_take(&bare));
    const char *digits = lower + (text_starts(lower, "sha256") ? strlen("sha256") : 0);
    unsigned char digest[MBED_SHA256_SIZE];
    bool ok = strlen(digits) == 2 * sizeof digest && text_made_of(digits, TEXT_DIGITS "abcdef");
    for (size_t i = 0; ok && i < sizeof digest; i++)
        digest[i] = (unsigned char)strtol((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    free(lower);
    if (!ok)
        return error_set(error, "expected the 64 hexadecimal digits of a SHA-256 sum");
    *fingerprint = format(digest);
    return true;
}
