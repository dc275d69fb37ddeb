/*
 * See pem.h. The library's own reader skips a damaged block in silence, which for a CRL would
 * let a revoked caller in.
 */
#include "common/tls/pem.h"

#include <mbedtls/base64.h>
#include <stdlib.h>
#include <string.h>

#define BYTES_PER_LINE 48

void secret_free(struct buffer *buffer)
{
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->capacity);
    buffer_free(buffer);
}

bool pem_is_der(const char *bytes, size_t length)
{
    struct der file = {(const unsigned char *)bytes, length}, contents;
    if (length < 2 || bytes[0] != DER_SEQUENCE)
        return false;
    /* Text can start with "0" too, but then no long length follows, nor one that fits exactly. */
    return bytes[1] & 0x80 || (der_take(&file, DER_SEQUENCE, &contents) && !file.length);
}

struct buffer pem_tidy(const char *bytes, size_t length)
{
    struct buffer tidy = {.data = xcalloc(length + 2, 1), .capacity = length + 2};
    bool utf16 = length >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2));
    char previous = '\n';
    for (size_t i = 0; i <= length; i++) {
        char byte = (char)(i < length ? bytes[i] : '\n');
        if (!byte && utf16)
            continue;
        bool second_half = byte == '\n' && previous == '\r';
        previous = byte;
        bool line_start = !tidy.length || tidy.data[tidy.length - 1] == '\n';
        /* Byte-order marks open later lines too, in files that were joined with cat. */
        if (second_half || (line_start && (byte == ' ' || byte == '\t' || byte & 0x80)))
            continue;
        if (byte == '\r' || byte == '\n') {
            while (tidy.length && strchr(" \t", tidy.data[tidy.length - 1]))
                tidy.length--;
            byte = '\n';
        }
        tidy.data[tidy.length++] = (char)(byte ? byte : '?');
    }
    tidy.data[tidy.length] = '\0';
    return tidy;
}

static bool read_der(struct der file, struct pem_list *list, struct error *error)
{
    while (file.length) {
        struct der start = file, contents;
        if (!der_take(&file, DER_SEQUENCE, &contents))
            return error_set(error, "the DER is cut short or damaged");
        buffer_add(ARRAY_PUSH(list->items, list->count), start.bytes, start.length - file.length);
    }
    return true;
}

static bool decode(const char *text, size_t length, struct buffer *out)
{
    out->capacity = length / 4 * 3 + 4;
    out->data = xcalloc(out->capacity, 1);
    return !mbedtls_base64_decode((unsigned char *)out->data, out->capacity - 1, &out->length,
                                  (const unsigned char *)text, length) &&
           out->length;
}

static bool read_blocks(const char *text, const char *begin, const char *end, struct pem_list *list,
                        struct error *error)
{
    for (;;) {
        const char *opening = strstr(text, begin), *closing = strstr(text, end);
        if (!opening && !closing)
            return true;
        if (!closing)
            return error_set(error, "it is cut short: the line %s is missing", end);
        if (!opening || closing < opening + strlen(begin))
            return error_set(error, "it is damaged: the line %s is missing", begin);
        opening += strlen(begin);
        if (!decode(opening, (size_t)(closing - opening), ARRAY_PUSH(list->items, list->count)))
            return error_set(error, "block %zu is damaged: it is not base64", list->count);
        text = closing + strlen(end);
    }
}

bool pem_read(const char *bytes, size_t length, const char *label, struct pem_list *list,
              struct error *error)
{
    if (!length)
        return error_set(error, "the file is empty");
    if (pem_is_der(bytes, length))
        return read_der((struct der){(const unsigned char *)bytes, length}, list, error);
    struct buffer tidy = pem_tidy(bytes, length);
    char *begin = xasprintf("-----BEGIN %s-----", label);
    char *end = xasprintf("-----END %s-----", label);
    size_t before = list->count;
    bool ok = read_blocks(tidy.data, begin, end, list, error) &&
              (list->count > before || error_set(error, "it has no %s and is not DER", begin));
    free(begin);
    free(end);
    secret_free(&tidy); /* one file may hold both certificate and key */
    return ok;
}

void pem_list_free(struct pem_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        secret_free(&list->items[i]);
    free(list->items);
    *list = (struct pem_list){0};
}

void pem_write(struct buffer *out, const char *label, struct der object)
{
    buffer_printf(out, "-----BEGIN %s-----\n", label);
    for (size_t at = 0; at < object.length; at += BYTES_PER_LINE) {
        unsigned char line[BYTES_PER_LINE / 3 * 4 + 1];
        size_t rest = object.length - at, length = 0;
        mbedtls_base64_encode(line, sizeof line, &length, object.bytes + at,
                              rest < BYTES_PER_LINE ? rest : BYTES_PER_LINE);
        buffer_add(out, line, length);
        buffer_add_char(out, '\n');
    }
    buffer_printf(out, "-----END %s-----\n", label);
}
