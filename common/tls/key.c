/* See key.h. Every copy of a key or a passphrase that is made here is wiped here. */
#include "common/tls/key.h"

#include <string.h>

#include "common/tls/pem.h"

#define PUBLIC_KEY_SIZE_MAX 2200
#define KEY_PEM_SIZE_MAX ((size_t)16 << 10)

static bool is_encrypted(const struct buffer *bytes, bool is_der)
{
    struct der file = der_of(bytes), outer, first;
    if (is_der) /* a plain key starts with its version, an encrypted one with its scheme */
        return der_take(&file, DER_SEQUENCE, &outer) && der_take(&outer, DER_SEQUENCE, &first) &&
               der_take(&first, DER_OID, &first);
    return strstr(bytes->data, "-----BEGIN ENCRYPTED PRIVATE KEY") ||
           strstr(bytes->data, "Proc-Type: 4,ENCRYPTED");
}

static bool parse_encrypted(mbedtls_pk_context *key, const char *name, const char *bytes,
                            size_t length, tls_ask_passphrase *ask, struct error *error)
{
    if (!ask)
        return error_set(error,
                         "%s: the key is encrypted, and there is nobody to ask for its "
                         "passphrase; \"openssl pkey\" writes a copy without one",
                         name);
    char passphrase[TLS_PASSPHRASE_SIZE] = "";
    bool asked = ask(name, passphrase, error);
    int code = asked ? mbed_parse_key(key, bytes, length, passphrase) : 0;
    explicit_bzero(passphrase, sizeof passphrase);
    if (code == MBEDTLS_ERR_PK_PASSWORD_MISMATCH || code == MBEDTLS_ERR_PK_PASSWORD_REQUIRED)
        return error_set(error, "%s: wrong passphrase", name);
    if (code)
        return error_set(error,
                         "%s: wrong passphrase, or a cipher that %s lacks; \"openssl pkey "
                         "-aes256\" writes one that it has",
                         name, mbed_version());
    return asked;
}

static bool parse_plain(mbedtls_pk_context *key, const char *name, const char *bytes, size_t length,
                        struct error *error)
{
    int code = mbed_parse_key(key, bytes, length, NULL);
    return !code || error_set(error, "%s: not an RSA or ECDSA private key in PEM or DER (%s)", name,
                              mbed_explain(code).text);
}

bool key_parse(mbedtls_pk_context *key, const struct tls_file *file, tls_ask_passphrase *ask,
               bool *encrypted, struct error *error)
{
    bool is_der = pem_is_der(file->bytes.data, file->bytes.length);
    struct buffer tidy = pem_tidy(file->bytes.data, is_der ? 0 : file->bytes.length);
    const struct buffer *bytes = is_der ? &file->bytes : &tidy;
    size_t length = bytes->length + !is_der;
    *encrypted = is_encrypted(bytes, is_der);
    bool ok = *encrypted ? parse_encrypted(key, file->name, bytes->data, length, ask, error)
                         : parse_plain(key, file->name, bytes->data, length, error);
    secret_free(&tidy);
    return ok;
}

bool key_generate(mbedtls_pk_context *key, int rsa_bits, struct buffer *pem, struct error *error)
{
    *pem = (struct buffer){.data = xcalloc(KEY_PEM_SIZE_MAX, 1), .capacity = KEY_PEM_SIZE_MAX};
    int code = mbed_generate_key(key, rsa_bits);
    if (!code)
        code = mbedtls_pk_write_key_pem(key, (unsigned char *)pem->data, pem->capacity);
    pem->length = strnlen(pem->data, pem->capacity - 1);
    return !code || error_set(error, "cannot make a key: %s", mbed_explain(code).text);
}

bool key_write_public(mbedtls_pk_context *key, struct buffer *out)
{
    unsigned char space[PUBLIC_KEY_SIZE_MAX];
    int length = mbedtls_pk_write_pubkey_der(key, space, sizeof space);
    if (length > 0) /* the library writes backwards from the end */
        buffer_add(out, space + sizeof space - length, (size_t)length);
    return length > 0;
}

bool key_same_public(mbedtls_pk_context *a, mbedtls_pk_context *b)
{
    struct buffer first = {0}, second = {0};
    bool same = key_write_public(a, &first) && key_write_public(b, &second) &&
                der_equal(der_of(&first), der_of(&second));
    buffer_free(&first);
    buffer_free(&second);
    return same;
}
