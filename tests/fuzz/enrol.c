/* What a CA server sends over HTTP, and a fingerprint as typed. */
#include "tests/fuzz/fuzz.h"

#include "trigger/enrol/fingerprint.h"
#include "trigger/enrol/http.h"

void fuzz(const char *bytes, size_t length)
{
    struct buffer input = {0};
    struct http_response response;
    struct error error;
    buffer_add(&input, bytes, length);
    if (http_parse(&response, &input, &error)) {
        const struct buffer *body = &response.body;
        REQUIRE(response.status >= 100 && response.status <= 599 && body->length < length);
        REQUIRE(memcmp(buffer_text(body), bytes + length - body->length, body->length) == 0);
    }
    struct fingerprint typed, again;
    if (fingerprint_parse(buffer_text(&input), &typed, &error))
        REQUIRE(fingerprint_parse(typed.text, &again, &error) &&
                strcmp(typed.text, again.text) == 0);
    buffer_free(&response.body);
    buffer_free(&input);
}
