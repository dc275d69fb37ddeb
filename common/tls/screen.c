/* See screen.h. Every byte is a stranger's. */
#include "common/tls/screen.h"

#include "common/tls/certificate.h"

/* An encoded RSA key is 38 bytes longer than its modulus when its exponent is the usual 65537. */
#define RSA_OVERHEAD_MAX 48
#define FOREIGN_CURVE_BITS_MAX 256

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

static bool is_costly(const mbedtls_x509_crt *certificate)
{
    size_t bits = mbedtls_pk_get_bitlen(&certificate->pk);
    if (mbed_key_is_rsa(&certificate->pk))
        return certificate->pk_raw.len > bits / 8 + RSA_OVERHEAD_MAX;
    return bits > FOREIGN_CURVE_BITS_MAX && !mbed_key_is_strong(&certificate->pk);
}

static bool screen_one(struct der encoded, struct error *error)
{
    mbedtls_x509_crt certificate;
    mbedtls_x509_crt_init(&certificate);
    bool costly = !mbedtls_x509_crt_parse_der_nocopy(&certificate, encoded.bytes, encoded.length) &&
                  is_costly(&certificate);
    if (costly)
        error_set(error,
                  "certificate \"%s\" has an unusual key: a huge RSA exponent, or a curve other "
                  "than P-256, P-384 and P-521",
                  certificate_label(&certificate.subject).text);
    mbedtls_x509_crt_free(&certificate);
    return !costly;
}

bool screen_certificates(struct der message, bool tls13, struct error *error)
{
    struct der list, certificate, ignored;
    if ((tls13 && !take_part(&message, 1, &ignored)) || !take_part(&message, 3, &list))
        return true;
    for (int count = 1; take_part(&list, 3, &certificate); count++) {
        if (count > SCREEN_CHAIN_MAX)
            return error_set(error, "the chain has more than %d certificates", SCREEN_CHAIN_MAX);
        if (!screen_one(certificate, error))
            return false;
        if (tls13 && !take_part(&list, 2, &ignored))
            break;
    }
    return true;
}
