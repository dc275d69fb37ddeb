/* Certificates and CRLs as files, and the names and extensions in them that rouse reads itself. */
#include "tests/fuzz/fuzz.h"

#include "common/base/text.h"
#include "common/tls/certificate.h"
#include "common/tls/constraints.h"
#include "common/tls/credentials.h"
#include "common/tls/crl.h"
#include "common/tls/pkcs8.h"
#include "common/tls/precheck.h"

static void read_extensions(struct der extensions)
{
    struct strlist names = {0};
    struct der value;
    der_find_extension(extensions, OID_PP_AUTH_ROLE, &value);
    struct error error;
    if (constraints_read(extensions, &value, &error)) {
        constraints_allow(value, DER_SAN_DNS, DER_TEXT("*.lab.test"));
        constraints_allow(value, DER_SAN_IP, DER_TEXT("\xc0\x00\x02\x07"));
    }
    certificate_alt_names(extensions, &names);
    for (size_t at = 0; at < names.count; at++)
        REQUIRE(text_is_plain(names.items[at]));
    strlist_free(&names);
}

static void read_certificate(const mbedtls_x509_crt *certificate)
{
    struct tls_identity identity = {0};
    struct error error;
    /* Even what a refused certificate claims goes to the warden, which takes only plain text. */
    certificate_identify(certificate, &identity, &error);
    REQUIRE(text_is_plain(identity.name) && text_is_plain(identity.role) &&
            text_is_plain(identity.serial) && text_is_plain(identity.issuer));
    REQUIRE(text_is_plain(certificate_label(&certificate->subject).text));
    if (!certificate_is_for(certificate, "web01.example.com", &error))
        REQUIRE(*error.text);
    certificate_is_for(certificate, "192.0.2.7", &error);
}

/* However the bytes are cut into reads, the verdict is the same. */
static void read_handshake(struct der bytes)
{
    struct error error;
    struct precheck whole = {0}, single = {0};
    bool passed = true;
    for (size_t at = 0; passed && at < bytes.length; at++)
        passed = precheck_feed(&single, bytes.bytes + at, 1, &error);
    REQUIRE(!bytes.length || precheck_feed(&whole, bytes.bytes, bytes.length, &error) == passed);
    precheck_stop(&whole);
    precheck_stop(&single);
}

void fuzz(const char *bytes, size_t length)
{
    static bool prepared;
    if (!prepared)
        tls_prepare();
    prepared = true;

    struct error error;
    struct tls_file file = {.name = xstrdup("file")};
    buffer_add(&file.bytes, bytes, length);
    read_extensions((struct der){(const unsigned char *)bytes, length});

    read_handshake(der_of(&file.bytes));
    struct pkcs8 pkcs8;
    if (pkcs8_read(&pkcs8, bytes, length))
        pem_list_free(&pkcs8.file);

    mbedtls_x509_crt chain;
    mbedtls_x509_crt_init(&chain);
    if (certificate_parse(&chain, &file, &error))
        for (const mbedtls_x509_crt *certificate = &chain; certificate;
             certificate = certificate->next)
            read_certificate(certificate);
    mbedtls_x509_crt_free(&chain);

    struct crl_set lists = {0};
    if (crl_set_add(&lists, file.name, bytes, length, &error))
        for (size_t at = 0; at < lists.count; at++) {
            crl_is_current(lists.items[at], 0, &error);
            REQUIRE(crl_compare(lists.items[at], lists.items[at]) == 0);
        }
    crl_set_free(&lists);
    tls_file_free(&file);
}
