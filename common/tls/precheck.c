/* See precheck.h. Every byte is a stranger's. */
#include "common/tls/precheck.h"

#include "common/tls/certificate.h"

/* An encoded RSA key is 38 bytes longer than its modulus when its exponent is the usual 65537. */
#define RSA_OVERHEAD_MAX 48
#define FOREIGN_CURVE_BITS_MAX 256

bool precheck_key_is_slow(const mbedtls_x509_crt *certificate)
{
    size_t bits = mbedtls_pk_get_bitlen(&certificate->pk);
    if (mbed_key_is_rsa(&certificate->pk))
        return certificate->pk_raw.len > bits / 8 + RSA_OVERHEAD_MAX;
    return bits > FOREIGN_CURVE_BITS_MAX && !mbed_key_is_strong(&certificate->pk);
}

bool precheck_chain(const mbedtls_x509_crt *chain, struct error *error)
{
    for (int count = 1; chain; chain = chain->next, count++) {
        if (count > PRECHECK_CHAIN_MAX)
            return error_set(error, "the chain has more than %d certificates", PRECHECK_CHAIN_MAX);
        if (precheck_key_is_slow(chain))
            return error_set(error,
                             "certificate \"%s\" has an unusual key: a huge RSA exponent, or a "
                             "curve other than P-256, P-384 and P-521",
                             certificate_label(&chain->subject).text);
    }
    return true;
}

/* TLS puts a length of `width` bytes before each part. */
static bool take_part(struct der *from, size_t width, struct der *part)
{
    size_t length = 0;
    for (size_t i = 0; i < width && i < from->length; i++)
        length = length << 8 | from->bytes[i];
    if (from->length < width || from->length - width < length)
        return false;
    *part = (struct der){from->bytes + width, length};
    *from = (struct der){part->bytes + length, from->length - width - length};
    return true;
}

static bool check_message(struct der message, struct error *error)
{
    struct der list, encoded;
    if (!take_part(&message, 3, &list))
        return true;
    mbedtls_x509_crt chain;
    mbedtls_x509_crt_init(&chain);
    /* Like the library, go on after one that cannot be parsed. One over the limit is enough. */
    for (int count = 0; count <= PRECHECK_CHAIN_MAX && take_part(&list, 3, &encoded);)
        count += !mbedtls_x509_crt_parse_der_nocopy(&chain, encoded.bytes, encoded.length);
    bool ok = !chain.version || precheck_chain(&chain, error);
    mbedtls_x509_crt_free(&chain);
    return ok;
}

/* A handshake message is a type, a length of three bytes, and its body. */
static bool check_messages(struct precheck *precheck, struct error *error)
{
    struct buffer *messages = &precheck->messages;
    while (messages->length) {
        struct der rest = {der_of(messages).bytes + 1, messages->length - 1}, body;
        if (!take_part(&rest, 3, &body))
            break;
        if (messages->data[0] == MBEDTLS_SSL_HS_CERTIFICATE) {
            bool ok = check_message(body, error);
            precheck_stop(precheck);
            return ok;
        }
        buffer_drop(messages, messages->length - rest.length);
    }
    return true;
}

bool precheck_feed(struct precheck *precheck, const unsigned char *bytes, size_t length,
                   struct error *error)
{
    unsigned char *header = precheck->header;
    for (const unsigned char *end = bytes + length; !precheck->done && bytes < end;) {
        if (precheck->header_length < sizeof precheck->header) {
            header[precheck->header_length++] = *bytes++;
            if (precheck->header_length < sizeof precheck->header)
                continue;
            precheck->record_left = (size_t)header[3] << 8 | header[4];
        }
        size_t available = (size_t)(end - bytes);
        size_t taken = available < precheck->record_left ? available : precheck->record_left;
        if (header[0] == MBEDTLS_SSL_MSG_HANDSHAKE)
            buffer_add(&precheck->messages, bytes, taken);
        bytes += taken;
        precheck->record_left -= taken;
        if (!precheck->record_left)
            precheck->header_length = 0;
    }
    return check_messages(precheck, error);
}

void precheck_stop(struct precheck *precheck)
{
    buffer_free(&precheck->messages);
    precheck->done = true;
}
