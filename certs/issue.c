/*
 * The subcommands that give out certificates: issue, request and sign. A request comes from
 * someone else, so only its key and its name are taken from it, and other names only on demand.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "certs/commands.h"
#include "certs/output.h"
#include "certs/store.h"
#include "common/base/address.h"
#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "common/tls/certificate.h"
#include "common/tls/pem.h"

#define CERTIFICATE_DAYS 1825
#define NAME_LENGTH_MAX 250 /* with ".pem" it must make a file name */
#define ALT_NAMES_MAX 100
#define NAME_CHARACTERS TEXT_LOWER TEXT_DIGITS "-_."

/* One command's work: all of it is done, or none. */
struct batch {
    const struct options *options;
    struct store store;
    struct outputs outputs;
    struct outputs copies; /* of the certificates, for the CA to keep */
    char *copies_directory;
    struct strlist names;
    struct buffer report;
};

static bool is_for_server(const struct options *options)
{
    return options->node || options->dual_use;
}

static bool is_valid_name(const char *name, const char *characters)
{
    return text_made_of(name, characters) && !strchr("-.", name[0]) && !text_ends(name, ".") &&
           !strstr(name, "..") && strlen(name) <= NAME_LENGTH_MAX;
}

static bool is_host(const char *name)
{
    struct in6_addr address;
    return address_parse(name, &address) || is_valid_name(name, NAME_CHARACTERS);
}

static bool check_name(const char *name, bool node, struct error *error)
{
    if (is_host(name) || (!node && is_valid_name(name, NAME_CHARACTERS "@+")))
        return true;
    return error_set(error, "\"%s\" will not do as %s: use up to %d letters, digits and %s", name,
                     node ? "a host name" : "a name", NAME_LENGTH_MAX, node ? "-_." : "-_.@+");
}

/* A certificate with alternative names is not valid for its common name, so that comes first. */
static bool gather_alt_names(const char *name, const struct strlist *more, struct strlist *all,
                             struct error *error)
{
    strlist_add(all, name);
    for (size_t i = 0; i < more->count; i++) {
        if (strlist_has_nocase(all, more->items[i]))
            continue;
        char *other = text_lower(xstrdup(more->items[i]));
        strlist_take(all, other);
        bool wildcard = text_starts(other, "*.") && strchr(other + 2, '.');
        if (wildcard ? !is_valid_name(other + 2, NAME_CHARACTERS) : !is_host(other))
            return error_set(error, "\"%s\" is not a host name, an address or *.example.com",
                             other);
        if (all->count > ALT_NAMES_MAX)
            return error_set(error, "a certificate can have %d names at most", ALT_NAMES_MAX);
    }
    return true;
}

static bool check_options(const struct options *options, struct error *error)
{
    int uses = options->node + options->admin + options->dual_use;
    if (!uses)
        return error_set(error, "say what it is for: --node (runs roused), --admin (runs rouse), "
                                "or --dual-use (both)");
    /* "--admin bob --node web01" reads as one of each, and would make two of both. */
    if (uses > 1)
        return error_set(error, "give only one of --node, --admin and --dual-use: it applies to "
                                "every name, so nodes and admins need a command each");
    if (options->role && options->no_role)
        return error_set(error, "give either --role or --no-role");
    if (options->alt_names.count && !is_for_server(options))
        return error_set(error, "--san is for nodes: a caller is known by its name alone");
    if (options->alt_names.count && options->operands.count > 1)
        return error_set(error, "with --san, make one certificate at a time");
    if (options->role && (!text_is_plain(options->role) || strlen(options->role) >= TLS_NAME_SIZE))
        return error_set(error, "--role takes one line of text, of %d bytes at most",
                         TLS_NAME_SIZE - 1);
    return true;
}

/* Checks what was typed, so that a typing mistake is a usage error before any work is done. */
static bool check_operands(const struct options *options, bool node, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < options->operands.count; i++) {
        char *name = text_lower(xstrdup(options->operands.items[i]));
        struct strlist all = {0};
        ok = check_name(name, node, error) &&
             gather_alt_names(name, &options->alt_names, &all, error);
        strlist_free(&all);
        free(name);
    }
    return ok;
}

/* A second certificate for a name would let its holder act as that caller too. */
static bool check_name_is_free(struct batch *batch, const char *name, struct error *error)
{
    if (strlist_has(&batch->names, name))
        return error_set(error, "\"%s\" is named twice", name);
    strlist_add(&batch->names, name);
    for (size_t i = 0; i < json_array_size(batch->store.certificates); i++) {
        const json_t *other = json_array_get(batch->store.certificates, i);
        if (strcmp(wire_text(other, "name"), name) != 0 ||
            strcmp(store_state_of(other), "valid") != 0)
            continue;
        if (!batch->options->force)
            return error_set(error,
                             "\"%s\" has a valid certificate already (serial %s); revoke it, or "
                             "renew it with --force",
                             name, wire_text(other, "serial"));
        buffer_printf(&batch->report, "%s: serial %s stays valid until you revoke it\n", name,
                      wire_text(other, "serial"));
    }
    return true;
}

static bool is_revoked(const json_t *certificate)
{
    return strcmp(store_state_of(certificate), "revoked") == 0;
}

/* The newest entry of that name in the ledger, preferring one that is not revoked; or NULL. */
static const json_t *renewal_previous(const struct store *store, const char *name)
{
    const json_t *previous = NULL;
    for (size_t i = 0; i < json_array_size(store->certificates); i++) {
        const json_t *entry = json_array_get(store->certificates, i);
        if (strcmp(wire_text(entry, "name"), name) == 0 &&
            (!previous || is_revoked(previous) || !is_revoked(entry)))
            previous = entry;
    }
    return previous;
}

struct renewal {
    const char *role; /* borrowed from the ledger; may be NULL */
    struct strlist alt_names;
};

/* The role and names of `previous`, which may be NULL, that the options do not replace. */
static struct renewal renewal_keep(const json_t *previous, const struct options *options)
{
    struct renewal kept = {0};
    /* A revoked name may now belong to someone else, who must not inherit its role. */
    if (!previous || !options->force || is_revoked(previous))
        return kept;
    if (!options->role && !options->no_role)
        kept.role = wire_text(previous, "role");
    if (options->alt_names.count || options->accept_sans)
        return kept;
    const json_t *alt_names = json_object_get(previous, "alt_names");
    for (size_t i = 0; i < json_array_size(alt_names); i++)
        strlist_add(&kept.alt_names, json_string_value(json_array_get(alt_names, i)));
    return kept;
}

/* Adds a line on what `subject` keeps of `previous`, and one on what it drops. */
static void renewal_describe(struct buffer *report, const json_t *previous,
                             const struct subject *subject)
{
    if (!previous)
        return;
    struct buffer kept = {0};
    struct buffer dropped = {0};
    const json_t *alt_names = json_object_get(previous, "alt_names");
    for (size_t i = 0; i < json_array_size(alt_names); i++) {
        const char *other = json_string_value(json_array_get(alt_names, i));
        if (strcmp(other, subject->name) != 0)
            buffer_printf(strlist_has(subject->alt_names, other) ? &kept : &dropped, " san=%s",
                          other);
    }
    const char *role = wire_text(previous, "role");
    if (role)
        buffer_printf(subject->role && strcmp(subject->role, role) == 0 ? &kept : &dropped,
                      " role=%s", role);
    if (!subject->server && strstr(wire_text(previous, "usage"), "node"))
        buffer_add_text(&dropped, " usage=node");
    if (!subject->client && strstr(wire_text(previous, "usage"), "admin"))
        buffer_add_text(&dropped, " usage=admin");
    if (kept.length)
        buffer_printf(report, "%s: keeps%s\n", subject->name, kept.data);
    if (dropped.length)
        buffer_printf(report, "%s: drops%s\n", subject->name, dropped.data);
    buffer_free(&kept);
    buffer_free(&dropped);
}

static void record(struct batch *batch, const struct subject *subject)
{
    const char *usage = !subject->client ? "node" : subject->server ? "node+admin" : "admin";
    json_t *entry = json_object(), *alt_names = json_array();
    for (size_t i = 0; i < subject->alt_names->count; i++)
        json_array_append_new(alt_names, json_string(subject->alt_names->items[i]));
    wire_set_text(entry, "name", subject->name);
    wire_set_text(entry, "serial", subject->serial);
    wire_set_text(entry, "usage", usage);
    wire_set_text(entry, "role", subject->role);
    json_object_set_new(entry, "alt_names", alt_names);
    wire_set_number(entry, "expires_at", subject->valid_until / SECOND_MS * SECOND_MS);
    json_array_append_new(batch->store.certificates, entry);
    buffer_printf(&batch->report, "%s: %s certificate, valid until %.10s%s", subject->name, usage,
                  clock_date(subject->valid_until).text,
                  subject->valid_until == store_ca_expires_at(&batch->store) ? " (as the CA is)"
                                                                             : "");
}

static bool certify(struct batch *batch, const char *name, mbedtls_pk_context *key,
                    const struct strlist *more_names, struct error *error)
{
    const struct options *options = batch->options;
    char serial[TLS_SERIAL_SIZE];
    encode_new_serial(serial);
    const json_t *previous = renewal_previous(&batch->store, name);
    struct renewal kept = renewal_keep(previous, options);
    struct strlist alt_names = {0};
    int64_t now = clock_wall_ms(), last = store_ca_expires_at(&batch->store);
    int64_t until = now + (options->days ? options->days : CERTIFICATE_DAYS) * DAY_MS;
    struct subject subject = {
        .name = name,
        .key = key,
        .alt_names = &alt_names,
        .role = options->role ? options->role : kept.role,
        .server = is_for_server(options),
        .client = !options->node,
        .serial = serial,
        .valid_from = now - STORE_BACKDATE_MS,
        .valid_until = until < last ? until : last,
    };
    struct buffer *pem;
    bool ok = (!subject.server ||
               gather_alt_names(name, kept.alt_names.count ? &kept.alt_names : more_names,
                                &alt_names, error)) &&
              (pem = outputs_add(&batch->outputs, options->out, name, ".pem", error)) &&
              encode_certificate(&subject, &batch->store.issuer, pem, error);
    struct buffer *copy =
        ok ? outputs_add(&batch->copies, batch->copies_directory, serial, ".pem", error) : NULL;
    ok = copy;
    if (ok) {
        buffer_add(copy, pem->data, pem->length);
        renewal_describe(&batch->report, previous, &subject);
        record(batch, &subject);
    }
    strlist_free(&kept.alt_names);
    strlist_free(&alt_names);
    return ok;
}

/* A certificate named "ca" or "crl" must not land on the CA's own files, even with --force. */
static bool check_not_ca_file(const char *out, const char *name, struct error *error)
{
    char *ledger = xasprintf("%s/" STORE_LEDGER, out);
    bool clash = (!strcmp(name, "ca") || !strcmp(name, "crl")) && access(ledger, F_OK) == 0;
    free(ledger);
    return !clash || error_set(error, "%s holds a CA's own files; choose another --out", out);
}

static void report_files(struct batch *batch, size_t first)
{
    for (size_t i = first; i < batch->outputs.count; i++)
        buffer_printf(&batch->report, "%s%s", i == first ? ", in " : " and ",
                      batch->outputs.items[i].path);
    buffer_add_char(&batch->report, '\n');
}

static bool issue_one(struct batch *batch, const char *typed, struct error *error)
{
    const struct options *options = batch->options;
    char *name = text_lower(xstrdup(typed));
    mbedtls_pk_context key;
    mbedtls_pk_init(&key);
    bool ok =
        check_not_ca_file(options->out, name, error) && check_name_is_free(batch, name, error) &&
        outputs_add_key(&batch->outputs, options->out, name, options->rsa_bits, &key, error) &&
        certify(batch, name, &key, &options->alt_names, error);
    mbedtls_pk_free(&key);
    free(name);
    return ok;
}

static bool read_request(const char *path, mbedtls_x509_csr *request, struct error *error)
{
    struct tls_file file;
    struct pem_list list = {0};
    bool ok = tls_file_read(&file, path, TLS_FILE_MAX, error);
    if (ok) {
        bool old = strstr(buffer_text(&file.bytes), "BEGIN NEW " PEM_REQUEST);
        ok = pem_read(file.bytes.data, file.bytes.length, old ? "NEW " PEM_REQUEST : PEM_REQUEST,
                      &list, error) &&
             (list.count == 1 || error_set(error, "it holds %zu; give each a file", list.count));
        int code =
            ok ? mbedtls_x509_csr_parse_der(request, der_of(list.items).bytes, list.items->length)
               : 0;
        if (code)
            ok = error_set(error, "it is damaged, or not RSA or ECDSA (%s)",
                           mbed_explain(code).text);
        if (!ok)
            error_set(error, "%s: cannot read the request: %s", path, error->text);
    }
    pem_list_free(&list);
    tls_file_free(&file);
    return ok;
}

static bool requested_names(const mbedtls_x509_csr *request, struct strlist *names)
{
    struct der whole = DER_OF(request->cri), info, field, attributes = {0};
    if (!der_take(&whole, DER_SEQUENCE, &info))
        return false;
    for (int tag; der_next(&info, &tag, &field);)
        if (tag == DER_CONTEXT)
            attributes = field;
    for (struct der attribute, oid; der_take(&attributes, DER_SEQUENCE, &attribute);)
        if (der_take(&attribute, DER_OID, &oid) && der_equal(oid, OID_EXTENSION_REQUEST) &&
            (!der_take(&attribute, DER_SET, &field) || !certificate_alt_names(field, names)))
            return false;
    return !attributes.length;
}

static bool check_request(const struct options *options, mbedtls_x509_csr *request, char *name,
                          struct strlist *wanted, struct error *error)
{
    if (!mbed_request_signed(request))
        return error_set(error, "its signature is wrong: it was altered, or made without the key");
    if (!mbed_key_is_strong(&request->pk))
        return error_set(error,
                         "its key is weak; it needs RSA of %d bits or more, P-256, P-384 or P-521",
                         MBED_RSA_BITS_MIN);
    if (!certificate_common_name(&request->subject, name, error))
        return error_set(error, "it %s", error->text);
    if (!*name)
        return error_set(error, "it has no common name (CN)");
    if (!check_name(name, is_for_server(options), error))
        return false;
    if (!is_for_server(options) || (options->alt_names.count && !options->accept_sans))
        return true;
    if (!requested_names(request, wanted))
        return error_set(error, "its extensions are damaged");
    bool only_its_own = !wanted->count || (wanted->count == 1 && strlist_has_nocase(wanted, name));
    if (only_its_own || options->accept_sans)
        return true;
    char *list = strlist_join(wanted, ", ");
    error_set(error, "it asks to be %.700s; allow that with --accept-sans, or choose with --san",
              list);
    free(list);
    return false;
}

static bool sign_one(struct batch *batch, const char *path, struct error *error)
{
    const struct options *options = batch->options;
    char name[TLS_NAME_SIZE];
    struct strlist names = {0};
    mbedtls_x509_csr request;
    mbedtls_x509_csr_init(&request);
    bool ok = read_request(path, &request, error) &&
              (check_request(options, &request, name, &names, error) ||
               error_set(error, "%s: the request is refused: %s", path, error->text));
    for (size_t i = 0; i < options->alt_names.count; i++)
        strlist_add(&names, options->alt_names.items[i]);
    ok = ok && check_not_ca_file(options->out, name, error) &&
         check_name_is_free(batch, name, error) && certify(batch, name, &request.pk, &names, error);
    mbedtls_x509_csr_free(&request);
    strlist_free(&names);
    return ok;
}

static bool prepare_out(const char *directory, struct error *error)
{
    return directory_make(directory, 0755, error) &&
           (faccessat(AT_FDCWD, directory, W_OK | X_OK, AT_EACCESS) == 0 ||
            error_errno(error, "cannot write in %s", directory));
}

/* The ledger comes first, so that no certificate exists that could not be revoked. */
static bool commit(struct batch *batch, struct error *error)
{
    if (!prepare_out(batch->options->out, error) || !prepare_out(batch->copies_directory, error) ||
        !store_save(&batch->store, error))
        return false;
    return (outputs_write(&batch->copies, error) && outputs_write(&batch->outputs, error)) ||
           error_set(error, "%s; the certificate is on record, so try again with --force",
                     error->text);
}

static enum status run_batch(const struct options *options,
                             bool (*one)(struct batch *, const char *, struct error *),
                             struct error *error)
{
    struct batch batch = {.options = options, .outputs.replace = options->force};
    bool ok = store_open(&batch.store, options->directory, error) &&
              store_load_issuer(&batch.store, error);
    batch.copies_directory = xasprintf("%s/signed", options->directory);
    for (size_t i = 0; ok && i < options->operands.count; i++) {
        size_t first = batch.outputs.count;
        ok = one(&batch, options->operands.items[i], error);
        report_files(&batch, first);
    }
    ok = ok && commit(&batch, error);
    store_close(&batch.store);
    if (ok)
        fputs(buffer_text(&batch.report), stdout);
    outputs_free(&batch.outputs);
    outputs_free(&batch.copies);
    free(batch.copies_directory);
    strlist_free(&batch.names);
    buffer_free(&batch.report);
    return ok ? STATUS_OK : STATUS_FAILED;
}

enum status command_issue(const struct options *options, struct error *error)
{
    if (!check_options(options, error) || !check_operands(options, is_for_server(options), error))
        return STATUS_USAGE;
    return run_batch(options, issue_one, error);
}

enum status command_sign(const struct options *options, struct error *error)
{
    return check_options(options, error) ? run_batch(options, sign_one, error) : STATUS_USAGE;
}

enum status command_request(const struct options *options, struct error *error)
{
    if (!check_operands(options, options->alt_names.count > 0, error))
        return STATUS_USAGE;
    char *name = text_lower(xstrdup(options->operands.items[0]));
    struct outputs outputs = {.replace = options->force};
    struct strlist alt_names = {0};
    mbedtls_pk_context key;
    mbedtls_pk_init(&key);
    struct subject subject = {.name = name, .key = &key, .alt_names = &alt_names};
    struct buffer *pem;
    bool ok = check_not_ca_file(options->out, name, error) &&
              (!options->alt_names.count ||
               gather_alt_names(name, &options->alt_names, &alt_names, error)) &&
              outputs_add_key(&outputs, options->out, name, options->rsa_bits, &key, error) &&
              (pem = outputs_add(&outputs, options->out, name, ".csr", error)) &&
              encode_request(&subject, pem, error) && prepare_out(options->out, error) &&
              outputs_write(&outputs, error);
    if (ok)
        printf("%s: keep %s here, and have the CA sign %s\n", name, outputs.items[0].path,
               outputs.items[1].path);
    mbedtls_pk_free(&key);
    strlist_free(&alt_names);
    outputs_free(&outputs);
    free(name);
    return ok ? STATUS_OK : STATUS_FAILED;
}
