/* See store.h. A damaged ledger is refused whole: a revocation must never go missing in silence. */
#include "certs/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "common/tls/certificate.h"
#include "common/tls/key.h"
#include "common/tls/passphrase.h"

#define LEDGER_SIZE_MAX ((size_t)256 << 20)

char *store_path(const struct store *store, const char *name)
{
    return xasprintf("%s%s%s", store->directory, text_ends(store->directory, "/") ? "" : "/", name);
}

static bool no_ca_here(const struct store *store, struct error *error)
{
    return error_set(error,
                     "there is no CA in %s; make one with \"rouse-ca init\", or name its "
                     "directory with -d",
                     store->directory);
}

static void prepare(struct store *store, const char *directory)
{
    *store = (struct store){.directory = directory, .lock = -1};
    mbedtls_x509_crt_init(&store->issuer.certificate);
    mbedtls_pk_init(&store->issuer.key);
}

static bool lock(struct store *store, struct error *error)
{
    store->lock = open(store->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->lock < 0 && errno == ENOENT)
        return no_ca_here(store, error);
    return (store->lock >= 0 && TEMP_FAILURE_RETRY(flock(store->lock, LOCK_EX)) == 0) ||
           error_errno(error, "%s", store->directory);
}

static bool is_plain(const json_t *value)
{
    return json_is_string(value) && text_is_plain(json_string_value(value));
}

/* -1 for a member that is there, but that wire_number() would pass over. */
static int64_t optional_number(const json_t *object, const char *key, int64_t absent)
{
    return json_object_get(object, key) ? wire_number(object, key, -1) : absent;
}

static bool is_valid_entry(const json_t *certificate)
{
    const char *serial = wire_text(certificate, "serial");
    const json_t *role = json_object_get(certificate, "role");
    const json_t *alt_names = json_object_get(certificate, "alt_names");
    for (size_t i = 0; i < json_array_size(alt_names); i++)
        if (!is_plain(json_array_get(alt_names, i)))
            return false;
    return serial && text_made_of(serial, TEXT_DIGITS "ABCDEF") && strlen(serial) % 2 == 0 &&
           is_plain(json_object_get(certificate, "name")) &&
           is_plain(json_object_get(certificate, "usage")) && (!role || is_plain(role)) &&
           wire_number(certificate, "expires_at", 0) > 0 &&
           optional_number(certificate, "revoked_at", 1) > 0;
}

static bool parse_ledger(struct store *store, const char *path, const struct buffer *text,
                         struct error *error)
{
    json_error_t cause;
    store->ledger = json_loadb(buffer_text(text), text->length, JSON_REJECT_DUPLICATES, &cause);
    if (!store->ledger)
        return error_at(error, path, cause.line, "the ledger is damaged; restore it from a backup");
    int64_t version = wire_number(store->ledger, "v", 0);
    if (version > STORE_VERSION)
        return error_set(error, "%s is in format %lld, from a newer rouse-ca; this one reads %d",
                         path, (long long)version, STORE_VERSION);
    store->certificates = json_object_get(store->ledger, "certificates");
    int64_t number = wire_number(store->ledger, "crl_number", -1);
    int64_t days = optional_number(store->ledger, "crl_days", 0);
    if (version != STORE_VERSION || !json_is_array(store->certificates) || number < 0 || days < 0 ||
        days > STORE_DAYS_MAX)
        return error_set(error, "%s: the ledger is damaged; restore it from a backup", path);
    for (size_t i = 0; i < json_array_size(store->certificates); i++)
        if (!is_valid_entry(json_array_get(store->certificates, i)))
            return error_set(error, "%s: entry %zu is damaged; restore the file from a backup",
                             path, i + 1);
    return true;
}

bool store_open(struct store *store, const char *directory, struct error *error)
{
    prepare(store, directory);
    if (!lock(store, error))
        return false;
    char *path = store_path(store, STORE_LEDGER);
    struct buffer text = {0};
    bool ok = file_read(path, LEDGER_SIZE_MAX, &text, error);
    if (!ok && errno == ENOENT && faccessat(store->lock, "ca.key", F_OK, 0) != 0)
        no_ca_here(store, error);
    ok = ok && parse_ledger(store, path, &text, error);
    buffer_free(&text);
    free(path);
    return ok;
}

bool store_start(struct store *store, const char *directory, struct error *error)
{
    static const char *const parts[] = {STORE_LEDGER, "ca.key", "ca.pem", "crl.pem"};
    prepare(store, directory);
    if (!directory_make(directory, 0755, error) || !lock(store, error))
        return false;
    struct stat status;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (fstatat(store->lock, parts[i], &status, AT_SYMLINK_NOFOLLOW) == 0)
            return error_set(error,
                             "%s has a %s already, and a CA is never replaced; name another "
                             "directory with -d",
                             directory, parts[i]);
    store->certificates = json_array();
    store->ledger = json_pack("{s:i, s:i, s:o}", "v", STORE_VERSION, "crl_number", 0,
                              "certificates", store->certificates);
    return true;
}

void store_close(struct store *store)
{
    json_decref(store->ledger);
    mbedtls_x509_crt_free(&store->issuer.certificate);
    mbedtls_pk_free(&store->issuer.key);
    if (store->lock >= 0)
        close(store->lock);
}

static bool read_file(const struct store *store, const char *name, struct tls_file *file,
                      struct error *error)
{
    char *path = store_path(store, name);
    bool ok = tls_file_read(file, path, TLS_FILE_MAX, error);
    free(path);
    return ok;
}

bool store_load_issuer(struct store *store, struct error *error)
{
    struct issuer *issuer = &store->issuer;
    struct tls_file certificate = {0}, key = {0};
    bool encrypted;
    bool ok = read_file(store, "ca.pem", &certificate, error) &&
              certificate_parse(&issuer->certificate, &certificate, error) &&
              read_file(store, "ca.key", &key, error) &&
              key_parse(&issuer->key, &key, passphrase_ask, &encrypted, error);
    if (ok && !key_same_public(&issuer->certificate.pk, &issuer->key))
        ok = error_set(error, "%s: the key does not match the first certificate in %s", key.name,
                       certificate.name);
    if (ok && store_ca_expires_at(store) <= clock_wall_ms())
        ok = error_set(error, "%s: the CA expired on %s; make a new one in another directory",
                       certificate.name, clock_date(store_ca_expires_at(store)).text);
    tls_file_free(&certificate);
    tls_file_free(&key);
    return ok;
}

int64_t store_ca_expires_at(const struct store *store)
{
    return certificate_time(&store->issuer.certificate.valid_to);
}

static bool replace_file(const struct store *store, const char *name, const struct buffer *bytes,
                         struct error *error)
{
    char *path = store_path(store, name);
    bool ok = file_replace(path, bytes->data, bytes->length, 0644, FILE_SYNCED, error);
    free(path);
    return ok;
}

bool store_save(const struct store *store, struct error *error)
{
    char *json = json_dumps(store->ledger, JSON_INDENT(1));
    if (!json)
        return error_set(error, "out of memory");
    struct buffer text = {0};
    buffer_printf(&text, "%s\n", json);
    bool ok = replace_file(store, STORE_LEDGER, &text, error);
    buffer_free(&text);
    free(json);
    return ok;
}

/* An expired CRL locks everyone out, so by default one lasts as long as the CA. */
bool store_publish_crl(struct store *store, int64_t *expires_at, struct error *error)
{
    struct revocation_list list = {.number = wire_number(store->ledger, "crl_number", 0) + 1,
                                   .issued_at = clock_wall_ms()};
    int64_t days = wire_number(store->ledger, "crl_days", 0);
    list.expires_at = days ? list.issued_at + days * DAY_MS : store_ca_expires_at(store);
    *expires_at = list.expires_at;
    for (size_t i = 0; i < json_array_size(store->certificates); i++) {
        const json_t *certificate = json_array_get(store->certificates, i);
        int64_t revoked_at = wire_number(certificate, "revoked_at", 0);
        if (revoked_at)
            *ARRAY_PUSH(list.items, list.count) =
                (struct revocation){wire_text(certificate, "serial"), revoked_at};
    }
    wire_set_number(store->ledger, "crl_number", list.number);
    struct buffer pem = {0};
    /* The ledger first, so that no number is ever used twice. */
    bool ok = encode_crl(&list, &store->issuer, &pem, error) && store_save(store, error) &&
              replace_file(store, "crl.pem", &pem, error);
    buffer_free(&pem);
    free(list.items);
    return ok;
}

const char *store_state_of(const json_t *certificate)
{
    if (wire_number(certificate, "revoked_at", 0))
        return "revoked";
    return wire_number(certificate, "expires_at", 0) < clock_wall_ms() ? "expired" : "valid";
}
