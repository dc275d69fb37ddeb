#include "trigger/enrol/http.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "build_settings.h"
#include "common/base/text.h"
#include "common/base/units.h"

#define HEAD_END "\r\n\r\n"

void http_format(struct buffer *out, const char *authority, const char *path,
                 const struct buffer *body)
{
    buffer_printf(out, "%s %s HTTP/1.0\r\nHost: %s\r\n", body ? "PUT" : "GET", path, authority);
    buffer_add_text(out, "User-Agent: rouse/" ROUSE_VERSION "\r\nAccept: text/plain\r\n");
    if (body)
        buffer_printf(out, "Content-Type: text/plain\r\nContent-Length: %zu\r\n", body->length);
    buffer_add_text(out, "\r\n");
    if (body)
        buffer_add(out, body->data, body->length);
}

/* "HTTP/1.1 200 OK" */
static bool read_status(char *line, int *status, struct error *error)
{
    const char *version = strsep(&line, " ");
    const char *code = strsep(&line, " ");
    int64_t number;
    if (!text_starts(version, "HTTP/1.") || !code || !units_number(code, 100, 599, &number, error))
        return error_set(error, "something that is not HTTP");
    *status = (int)number;
    return true;
}

static bool check_header(char *line, size_t body_length, struct error *error)
{
    const char *name = strsep(&line, ":");
    int64_t length;
    if (strcasecmp(name, "Transfer-Encoding") == 0)
        return error_set(error, "a response in chunks, which HTTP/1.0 does not have");
    if (!line || strcasecmp(name, "Content-Length") != 0)
        return true;
    if (!units_number(text_trim(line), 0, INT32_MAX, &length, error))
        return error_set(error, "a malformed Content-Length");
    return (size_t)length == body_length ||
           error_set(error, "%zu bytes of a response that should have %zu", body_length,
                     (size_t)length);
}

bool http_parse(struct http_response *response, const struct buffer *bytes, struct error *error)
{
    *response = (struct http_response){0};
    const char *start = buffer_text(bytes);
    const char *end = strstr(start, HEAD_END);
    if (!end)
        return error_set(error, bytes->length ? "no whole HTTP response" : "no response");
    const char *body = end + strlen(HEAD_END);
    buffer_add(&response->body, body, bytes->length - (size_t)(body - start));
    char *head = xstrndup(start, (size_t)(end - start));
    char *rest = head;
    bool ok = read_status(strsep(&rest, "\r\n"), &response->status, error);
    while (ok && rest)
        ok = check_header(strsep(&rest, "\r\n"), response->body.length, error);
    free(head);
    return ok;
}
