/* See certificate.h. Every byte may be a stranger's, and is read before any signature is. */
#include "common/tls/certificate.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/base/address.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/tls/pem.h"

#define LABEL_BYTES_MAX 100
#define NAMES_SHOWN_MAX 4

/* The library asks about each extension that it does not know, and fails a critical one. */
static int accept_extension(UNUSED void *context, UNUSED const mbedtls_x509_crt *certificate,
                            const mbedtls_x509_buf *oid, UNUSED int critical,
                            UNUSED const unsigned char *start, UNUSED const unsigned char *end)
{
    return der_equal(DER_OF(*oid), OID_NAME_CONSTRAINTS) ? 0 : MBEDTLS_ERR_X509_INVALID_EXTENSIONS;
}

bool certificate_parse(mbedtls_x509_crt *chain, const struct tls_file *file, struct error *error)
{
    struct pem_list list = {0};
    bool ok = pem_read(file->bytes.data, file->bytes.length, PEM_CERTIFICATE, &list, error);
    for (size_t i = 0; ok && i < list.count; i++) {
        struct der der = der_of(&list.items[i]);
        int code = mbedtls_x509_crt_parse_der_with_ext_cb(chain, der.bytes, der.length, true,
                                                          accept_extension, NULL);
        if (code)
            ok = error_set(error,
                           "certificate %zu is damaged, or has a kind of key or a critical "
                           "extension that %s does not know (%s)",
                           i + 1, mbed_version(), mbed_explain(code).text);
    }
    pem_list_free(&list);
    return ok || error_set(error, "%s: cannot read the certificate: %s", file->name, error->text);
}

bool certificate_can_be_sent(const mbedtls_x509_crt *certificate)
{
    mbedtls_x509_crt copy;
    mbedtls_x509_crt_init(&copy);
    int code = mbedtls_x509_crt_parse_der_nocopy(&copy, certificate->raw.p, certificate->raw.len);
    mbedtls_x509_crt_free(&copy);
    return !code;
}

/* Copies a string that is safe to compare, log and show. */
static bool copy_plain(struct der value, char text[TLS_NAME_SIZE], const char *what,
                       struct error *error)
{
    if (value.length >= TLS_NAME_SIZE)
        return error_set(error, "has a %s of over %d bytes", what, TLS_NAME_SIZE - 1);
    memcpy(text, value.bytes, value.length);
    text[value.length] = '\0';
    if (strlen(text) == value.length && text_is_plain(text))
        return true;
    text[0] = '\0';
    return error_set(error, "has a NUL, a control character or broken UTF-8 in its %s", what);
}

bool certificate_common_name(const mbedtls_x509_name *subject, char name[TLS_NAME_SIZE],
                             struct error *error)
{
    const mbedtls_x509_name *found = NULL;
    name[0] = '\0';
    for (; subject; subject = subject->next) {
        if (!der_equal(DER_OF(subject->oid), OID_COMMON_NAME))
            continue;
        if (found)
            return error_set(error, "has two common names (CN)");
        found = subject;
    }
    if (found && !copy_plain(DER_OF(found->val), name, "common name (CN)", error))
        return false;
    text_lower(name);
    return true;
}

/* An unreadable role is refused, not dropped: a deny rule may depend on it. */
static bool read_role(struct der extensions, char role[TLS_NAME_SIZE], struct error *error)
{
    struct der value, text;
    int found = der_find_extension(extensions, OID_PP_AUTH_ROLE, &value);
    if (!found)
        return true;
    if (found != 1)
        return error_set(error, "has two pp_auth_role extensions, or malformed ones");
    struct der rest = value;
    int tag;
    bool wrapped = der_next(&rest, &tag, &text) && !rest.length &&
                   (tag == DER_UTF8 || tag == DER_PRINTABLE || tag == DER_IA5);
    /* Puppet 3 wrote the bare text. */
    return copy_plain(wrapped ? text : value, role, "pp_auth_role", error);
}

bool certificate_identify(const mbedtls_x509_crt *certificate, struct tls_identity *identity,
                          struct error *error)
{
    *identity = (struct tls_identity){.expires_at = certificate_time(&certificate->valid_to)};
    certificate_serial(DER_OF(certificate->serial), identity->serial);
    memcpy(identity->issuer, certificate_label(&certificate->issuer).text, TLS_NAME_SIZE);
    return certificate_common_name(&certificate->subject, identity->name, error) &&
           read_role(DER_OF(certificate->v3_ext), identity->role, error);
}

bool certificate_find_alt_names(struct der extensions, struct der *names)
{
    struct der value;
    int found = der_find_extension(extensions, OID_ALT_NAMES, &value);
    *names = (struct der){0};
    return !found || (found == 1 && der_take(&value, DER_SEQUENCE, names));
}

static bool read_address(struct der value, struct in6_addr *address)
{
    *address = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
    if (value.length != sizeof(struct in_addr) && value.length != sizeof *address)
        return false;
    memcpy(address->s6_addr + sizeof *address - value.length, value.bytes, value.length);
    return true;
}

bool certificate_alt_names(struct der extensions, struct strlist *names)
{
    struct der list, value;
    if (!certificate_find_alt_names(extensions, &list))
        return false;
    for (int tag; der_next(&list, &tag, &value);) {
        struct in6_addr address;
        struct buffer text = {0};
        if (tag == DER_SAN_IP && read_address(value, &address))
            strlist_add(names, address_format(&address).text);
        if (tag == DER_SAN_DNS) {
            text_escape(&text, (const char *)value.bytes, value.length, "");
            strlist_take(names, buffer_take(&text));
        }
    }
    return !list.length;
}

bool certificate_same_text(struct der a, struct der b)
{
    if (a.length != b.length)
        return false;
    if (der_equal(a, b))
        return true;
    return !memchr(a.bytes, 0, a.length) &&
           strncasecmp((const char *)a.bytes, (const char *)b.bytes, a.length) == 0;
}

struct der certificate_without_final_dot(struct der name)
{
    name.length -= name.length && name.bytes[name.length - 1] == '.';
    return name;
}

bool certificate_name_covers(struct der pattern, struct der host)
{
    pattern = certificate_without_final_dot(pattern);
    host = certificate_without_final_dot(host);
    if (pattern.length < 2 || memcmp(pattern.bytes, "*.", 2) != 0)
        return certificate_same_text(pattern, host);
    struct der domain = {pattern.bytes + 1, pattern.length - 1};
    const unsigned char *dot = memchr(host.bytes, '.', host.length);
    return dot && dot != host.bytes && memchr(domain.bytes + 1, '.', domain.length - 1) &&
           certificate_same_text(domain,
                                 (struct der){dot, host.length - (size_t)(dot - host.bytes)});
}

static bool list_names(const mbedtls_x509_crt *certificate, const char *host, struct error *error)
{
    struct strlist names = {0};
    struct buffer text = {0};
    certificate_alt_names(DER_OF(certificate->v3_ext), &names);
    if (!names.count)
        strlist_add(&names, certificate_label(&certificate->subject).text);
    for (size_t i = 0; i < names.count && i < NAMES_SHOWN_MAX; i++)
        buffer_printf(&text, "%s%s", i ? ", " : "",
                      strlen(names.items[i]) > LABEL_BYTES_MAX ? "(a long name)" : names.items[i]);
    if (names.count > NAMES_SHOWN_MAX)
        buffer_printf(&text, " and %zu more", names.count - NAMES_SHOWN_MAX);
    error_set(error, "has the wrong name: it is for %s, not %s", buffer_text(&text), host);
    buffer_free(&text);
    strlist_free(&names);
    return false;
}

bool certificate_is_for(const mbedtls_x509_crt *certificate, const char *host, struct error *error)
{
    struct in6_addr wanted, address;
    bool numeric = address_parse(host, &wanted), has_alt_names = false;
    struct der name = certificate_without_final_dot(der_of_text(host));
    struct der list, value;
    if (!name.length || !certificate_find_alt_names(DER_OF(certificate->v3_ext), &list))
        return list_names(certificate, host, error);
    for (int tag; der_next(&list, &tag, &value);) {
        has_alt_names |= tag == DER_SAN_DNS || tag == DER_SAN_IP;
        if (numeric ? tag == DER_SAN_IP && read_address(value, &address) &&
                          IN6_ARE_ADDR_EQUAL(&address, &wanted)
                    : tag == DER_SAN_DNS && certificate_name_covers(value, name))
            return true;
    }
    char common[TLS_NAME_SIZE];
    if (!has_alt_names && !list.length &&
        certificate_common_name(&certificate->subject, common, error) &&
        certificate_same_text(certificate_without_final_dot(der_of_text(common)), name))
        return true;
    return list_names(certificate, host, error);
}

struct name_text certificate_label(const mbedtls_x509_name *name)
{
    struct name_text label = {"(no name)"};
    while (name && !der_equal(DER_OF(name->oid), OID_COMMON_NAME))
        name = name->next;
    if (!name || !name->val.len)
        return label;
    /* Shorten before escaping, so that neither a character nor an escape is cut in two. */
    for (size_t length = name->val.len < LABEL_BYTES_MAX ? name->val.len : LABEL_BYTES_MAX;;
         length /= 2) {
        struct buffer text = {0};
        text_escape(&text, (const char *)name->val.p, length, "");
        buffer_add_text(&text, length < name->val.len ? "..." : "");
        bool fits = text.length < sizeof label.text;
        if (fits)
            memcpy(label.text, text.data, text.length + 1);
        buffer_free(&text);
        if (fits)
            return label;
    }
}

bool certificate_same_name(const mbedtls_x509_name *a, const mbedtls_x509_name *b)
{
    for (; a && b; a = a->next, b = b->next)
        if (!der_equal(DER_OF(a->oid), DER_OF(b->oid)) ||
            !certificate_same_text(DER_OF(a->val), DER_OF(b->val)))
            return false;
    return !a && !b;
}

void certificate_serial(struct der serial, char text[TLS_SERIAL_SIZE])
{
    size_t first = serial.length > 1 && !serial.bytes[0], at = 0;
    text[0] = '\0';
    for (size_t i = first; i < serial.length && at + 2 < TLS_SERIAL_SIZE; i++, at += 2)
        snprintf(text + at, 3, "%02X", serial.bytes[i]);
}

int64_t certificate_time(const mbedtls_x509_time *time)
{
    return clock_from_calendar(time->year, time->mon, time->day, time->hour, time->min, time->sec);
}
