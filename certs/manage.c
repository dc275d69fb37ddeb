/* The subcommands that look after the CA itself: init, revoke, crl and list. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "certs/commands.h"
#include "certs/output.h"
#include "certs/store.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/words.h"
#include "common/protocol/wire.h"

#define CA_DAYS 3650
#define CA_NAME_MAX 64 /* X.509's limit on a common name */

static bool make_ca(struct store *store, const struct options *options, struct error *error)
{
    char serial[TLS_SERIAL_SIZE];
    encode_new_serial(serial);
    int64_t now = clock_wall_ms();
    /* The name is unique, so that messages can tell two CAs apart while one replaces the other. */
    char *name = options->name ? xstrdup(options->name)
                               : xasprintf("rouse CA %.10s %.4s", clock_date(now).text, serial + 2);
    mbedtls_pk_context key;
    mbedtls_pk_init(&key);
    struct subject subject = {
        .name = name,
        .key = &key,
        .serial = serial,
        .valid_from = now - STORE_BACKDATE_MS,
        .valid_until = now + (options->days ? options->days : CA_DAYS) * DAY_MS,
    };
    struct outputs outputs = {0};
    struct buffer *pem;
    bool ok = outputs_add_key(&outputs, store->directory, "ca", options->rsa_bits, &key, error) &&
              (pem = outputs_add(&outputs, store->directory, "ca", ".pem", error)) &&
              encode_certificate(&subject, NULL, pem, error) && outputs_write(&outputs, error);
    int64_t crl_expires_at;
    ok = ok && store_load_issuer(store, error) && store_publish_crl(store, &crl_expires_at, error);
    if (ok)
        printf("made the CA \"%s\" in %s, valid until %.10s\n"
               "every machine needs its ca.pem and crl.pem; ca.key stays here\n",
               name, store->directory, clock_date(subject.valid_until).text);
    outputs_free(&outputs);
    mbedtls_pk_free(&key);
    free(name);
    return ok;
}

enum status command_init(const struct options *options, struct error *error)
{
    if (options->name && (!text_is_plain(options->name) || strlen(options->name) > CA_NAME_MAX)) {
        error_set(error, "--name takes one line of text, of %d bytes at most", CA_NAME_MAX);
        return STATUS_USAGE;
    }
    struct store store;
    bool ok = store_start(&store, options->directory, error) && make_ca(&store, options, error);
    store_close(&store);
    return ok ? STATUS_OK : STATUS_FAILED;
}

static bool publish(struct store *store, const char *report, struct error *error)
{
    int64_t expires_at;
    if (!store_publish_crl(store, &expires_at, error))
        return false;
    char *path = store_path(store, "crl.pem");
    struct buffer word = {0};
    words_quote(&word, path);
    printf("%swrote %s, valid until %.10s\nnodes go by their own copy; send them this one: "
           "rouse push-crl %s @all\n",
           report, path, clock_date(expires_at).text, word.data);
    buffer_free(&word);
    free(path);
    return true;
}

/* As OpenSSL and browsers print them: in either case, perhaps with 0x or colons. */
static bool same_serial(const char *serial, const char *typed)
{
    typed += strncasecmp(typed, "0x", 2) == 0 ? 2 : 0;
    for (; *typed; typed++)
        if (*typed != ':' && strncasecmp(typed, serial++, 1) != 0)
            return false;
    return !*serial;
}

static bool revoke_matching(struct store *store, const char *typed, bool by_serial,
                            struct buffer *report, struct error *error)
{
    struct suggestion suggestion = {.word = typed};
    bool found = false;
    for (size_t i = 0; i < json_array_size(store->certificates); i++) {
        json_t *certificate = json_array_get(store->certificates, i);
        const char *name = wire_text(certificate, "name");
        const char *serial = wire_text(certificate, "serial");
        text_suggest(&suggestion, by_serial ? serial : name);
        if (by_serial ? !same_serial(serial, typed) : strcasecmp(name, typed) != 0)
            continue;
        found = true;
        bool already = wire_number(certificate, "revoked_at", 0);
        if (!already)
            wire_set_number(certificate, "revoked_at", clock_wall_ms());
        buffer_printf(report, "%s %s, serial %s\n", already ? "already revoked:" : "revoked", name,
                      serial);
    }
    return found ||
           error_set(error, "this CA issued no certificate %s \"%s\"%s; nothing was revoked",
                     by_serial ? "with serial" : "to", typed, suggestion.text);
}

enum status command_revoke(const struct options *options, struct error *error)
{
    if (!options->operands.count && !options->serials.count) {
        error_set(error, "say whom to revoke: a name, or --serial");
        return STATUS_USAGE;
    }
    struct store store;
    struct buffer report = {0};
    bool ok = store_open(&store, options->directory, error);
    for (size_t i = 0; ok && i < options->operands.count; i++)
        ok = revoke_matching(&store, options->operands.items[i], false, &report, error);
    for (size_t i = 0; ok && i < options->serials.count; i++)
        ok = revoke_matching(&store, options->serials.items[i], true, &report, error);
    ok = ok && store_load_issuer(&store, error) && publish(&store, buffer_text(&report), error);
    buffer_free(&report);
    store_close(&store);
    return ok ? STATUS_OK : STATUS_FAILED;
}

enum status command_crl(const struct options *options, struct error *error)
{
    struct store store;
    bool ok = store_open(&store, options->directory, error) && store_load_issuer(&store, error);
    if (ok && options->days)
        wire_set_number(store.ledger, "crl_days", options->days);
    ok = ok && publish(&store, "", error);
    store_close(&store);
    return ok ? STATUS_OK : STATUS_FAILED;
}

static void print_json(const json_t *certificates)
{
    for (size_t i = 0; i < json_array_size(certificates); i++) {
        json_t *certificate = json_array_get(certificates, i);
        struct buffer line = {0};
        wire_set_text(certificate, "state", store_state_of(certificate));
        wire_format(&line, certificate);
        fputs(line.data, stdout);
        buffer_free(&line);
    }
}

static void print_table(const json_t *certificates)
{
    int width = (int)strlen("NAME");
    for (size_t i = 0; i < json_array_size(certificates); i++) {
        int length = (int)strlen(wire_text(json_array_get(certificates, i), "name"));
        width = length > width ? length : width;
    }
    printf("%-*s  %-10s  %-7s  %-10s  %s\n", width, "NAME", "USAGE", "STATE", "EXPIRES", "SERIAL");
    for (size_t i = 0; i < json_array_size(certificates); i++) {
        const json_t *certificate = json_array_get(certificates, i);
        const json_t *alt_names = json_object_get(certificate, "alt_names");
        const char *name = wire_text(certificate, "name"), *role = wire_text(certificate, "role");
        printf("%-*s  %-10s  %-7s  %.10s  %s", width, name, wire_text(certificate, "usage"),
               store_state_of(certificate),
               clock_date(wire_number(certificate, "expires_at", 0)).text,
               wire_text(certificate, "serial"));
        if (role)
            printf("  role=%s", role);
        for (size_t at = 0; at < json_array_size(alt_names); at++)
            if (strcmp(json_string_value(json_array_get(alt_names, at)), name) != 0)
                printf("  san=%s", json_string_value(json_array_get(alt_names, at)));
        putchar('\n');
    }
}

enum status command_list(const struct options *options, struct error *error)
{
    struct store store;
    bool ok = store_open(&store, options->directory, error);
    json_t *certificates = json_incref(store.certificates);
    store_close(&store); /* before printing: a pager must not keep a revocation waiting */
    if (ok && options->json)
        print_json(certificates);
    else if (ok)
        print_table(certificates);
    json_decref(certificates);
    return ok ? STATUS_OK : STATUS_FAILED;
}
