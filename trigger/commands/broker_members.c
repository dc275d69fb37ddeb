#include "trigger/commands/broker_members.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/tls/certificate.h"
#include "common/tls/trust.h"

/* Puppet's, and rouse-ca's. Both keep what they have signed in signed/. */
static const struct {
    const char *ca, *crl;
} layouts[] = {{"ca_crt.pem", "ca_crl.pem"}, {"ca.pem", "crl.pem"}};

struct reading {
    struct members *members;
    const struct strlist *admins;
    struct trust trust;
    struct members refused; /* not in force, though the server itself may see no fault in them */
};

static bool load_trust(struct trust *trust, const char *directory, struct error *error)
{
    bool found = false, ok = false;
    for (size_t i = 0; !found && i < COUNT_OF(layouts); i++) {
        char *ca = xasprintf("%s/%s", directory, layouts[i].ca);
        char *crl = xasprintf("%s/%s", directory, layouts[i].crl);
        struct tls_files files = {0};
        found = access(ca, F_OK) == 0;
        ok = found && tls_file_read(&files.ca, ca, TLS_FILE_MAX, error) &&
             tls_file_read(&files.crl, crl, TLS_CRL_FILE_MAX, error) &&
             trust_load(trust, &files, error);
        tls_files_free(&files);
        free(ca);
        free(crl);
    }
    if (!found)
        return error_errno(error, "%s is not a CA's directory, with ca_crt.pem or ca.pem",
                           directory);
    return ok;
}

static void add_aliases(struct strlist *aliases, const mbedtls_x509_crt *certificate)
{
    static const int kinds[] = {DER_SAN_EMAIL, DER_SAN_DNS, DER_SAN_URI};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct der names = {0}, name;
        certificate_find_alt_names(DER_OF(certificate->v3_ext), &names);
        for (int kind; der_next(&names, &kind, &name);) {
            /* The server parses a URI and spells it again, which drops an empty fragment. */
            if (kind == DER_SAN_URI && name.length && name.bytes[name.length - 1] == '#')
                name.length--;
            if (kind == kinds[i] && !memchr(name.bytes, '\0', name.length))
                strlist_take(aliases, xstrndup((const char *)name.bytes, name.length));
        }
    }
}

/* The attributes of a subject that the server knows by name, or NULL. */
static const char *attribute_name(struct der oid)
{
    static const char *const x520[] = {
        [3] = "CN",     [5] = "SERIALNUMBER", [6] = "C",   [7] = "L",          [8] = "ST",
        [9] = "STREET", [10] = "O",           [11] = "OU", [17] = "POSTALCODE"};
    if (der_equal(oid, OID_DOMAIN_COMPONENT))
        return "DC";
    bool is_x520 = oid.length == 3 && memcmp(oid.bytes, OID_COMMON_NAME.bytes, 2) == 0;
    return is_x520 && oid.bytes[2] < COUNT_OF(x520) ? x520[oid.bytes[2]] : NULL;
}

/* The library's own spelling drops what is not ASCII. NULL if the server could not match it. */
static char *spell_subject(const mbedtls_x509_name *part)
{
    struct buffer user = {0};
    for (; part; part = part->next) {
        const char *name = attribute_name(DER_OF(part->oid));
        if (!name || !text_is_utf8((const char *)part->val.p, part->val.len)) {
            buffer_free(&user);
            return NULL;
        }
        buffer_printf(&user, "%s%s=", user.length ? "," : "", name);
        for (const unsigned char *at = part->val.p; at < part->val.p + part->val.len; at++)
            buffer_printf(&user, strchr(",+\"\\<>;#=", *at) ? "\\%02x" : "%c", *at);
    }
    return buffer_take(&user);
}

static char *choose_user(const struct strlist *aliases, const char *name,
                         const mbedtls_x509_crt *certificate)
{
    /* The server reads a user with "=" as a subject, which could be another certificate's. */
    for (size_t i = 0; !strchr(name, '=') && i < aliases->count; i++)
        if (strcasecmp(aliases->items[i], name) == 0)
            return xstrdup(aliases->items[i]);
    return spell_subject(&certificate->subject);
}

static struct member *add_certificate(struct members *members, const char *path,
                                      const mbedtls_x509_crt *certificate, const char *name)
{
    struct member *member = ARRAY_PUSH(members->items, members->count);
    *member = (struct member){.file = xstrdup(path), .name = xstrdup(name)};
    add_aliases(&member->aliases, certificate);
    unsigned char digest[MBED_SHA256_SIZE];
    mbed_sha256(certificate->pk_raw.p, certificate->pk_raw.len, digest);
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(member->key_hash + 2 * i, 3, "%02x", digest[i]);
    return member;
}

static void add_member(struct reading *reading, const char *path,
                       const mbedtls_x509_crt *certificate, const char *name)
{
    struct members *members = reading->members;
    struct strlist aliases = {0};
    add_aliases(&aliases, certificate);
    char *user = choose_user(&aliases, name, certificate);
    strlist_free(&aliases);
    if (!user) {
        strlist_take(&members->left_out,
                     xasprintf("%s: the server cannot match its subject; give it \"%s\" as an "
                               "alternative name",
                               path, name));
        add_certificate(&reading->refused, path, certificate, name);
        return;
    }
    struct member *member = add_certificate(members, path, certificate, name);
    member->user = user;
    member->is_node =
        mbedtls_x509_crt_check_extended_key_usage(certificate, (const char *)OID_SERVER_AUTH.bytes,
                                                  OID_SERVER_AUTH.length) == 0;
    member->is_admin = !member->is_node || strlist_has_nocase(reading->admins, name);
}

/* A CRL that cannot be used would leave everyone out, so that alone is a failure. */
static bool judge(struct reading *reading, const char *path, mbedtls_x509_crt *certificate,
                  struct error *error)
{
    struct members *members = reading->members;
    struct verification verification = {.trust = &reading->trust, .holder = TLS_CLIENT};
    trust_verify_chain(&verification, certificate);
    if (verification.fault == FAULT_CRL || verification.fault == FAULT_CRL_EARLY)
        return error_set(error, "%s: %s", path, verification.cause.text);
    bool has_expired = certificate_time(&certificate->valid_to) < clock_wall_ms();
    if (verification.fault != FAULT_NONE && !has_expired)
        add_certificate(&reading->refused, path, certificate, verification.identity.name);
    if (verification.fault == FAULT_NONE)
        add_member(reading, path, certificate, verification.identity.name);
    else if (verification.fault == FAULT_REVOKED)
        members->revoked_count++;
    else if (has_expired)
        members->expired_count++;
    else
        strlist_take(&members->left_out, xasprintf("%s: %s", path, verification.cause.text));
    return true;
}

static bool read_certificate(struct reading *reading, const char *path, struct error *error)
{
    struct tls_file file;
    mbedtls_x509_crt chain;
    mbedtls_x509_crt_init(&chain);
    bool ok = tls_file_read(&file, path, TLS_FILE_MAX, error);
    if (ok && !certificate_parse(&chain, &file, error))
        strlist_add(&reading->members->left_out, error->text);
    else if (ok && !mbed_is_ca(&chain))
        ok = judge(reading, path, &chain, error);
    mbedtls_x509_crt_free(&chain);
    tls_file_free(&file);
    return ok;
}

static bool read_path(struct reading *reading, const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return read_certificate(reading, path, error);
    struct strlist names = {0};
    bool ok = directory_list(path, &names, error);
    for (size_t i = 0; ok && i < names.count; i++) {
        char *file = xasprintf("%s/%s", path, names.items[i]);
        if (text_ends(file, ".pem") || text_ends(file, ".crt"))
            ok = read_certificate(reading, file, error);
        free(file);
    }
    strlist_free(&names);
    return ok;
}

static int compare_users(const void *a, const void *b)
{
    return strcmp(((const struct member *)a)->user, ((const struct member *)b)->user);
}

/* The server takes a certificate for the first of its alternative names that is a user. */
static const struct member *find_by_alias(const struct members *members,
                                          const struct strlist *aliases)
{
    const struct member *found = NULL;
    for (size_t i = 0; !found && i < aliases->count; i++)
        found = bsearch(&(struct member){.user = aliases->items[i]}, members->items, members->count,
                        sizeof *members->items, compare_users);
    return found;
}

static void check_aliases(struct members *members, struct member *member)
{
    const struct member *taken_for = find_by_alias(members, &member->aliases);
    member->is_impostor = taken_for && strcmp(taken_for->name, member->name) != 0;
    if (member->is_impostor)
        strlist_take(&members->left_out,
                     xasprintf("%s: the server would take \"%s\" for \"%s\", which is one of its "
                               "alternative names",
                               member->file, member->name, taken_for->name));
}

/* The server pins keys, so letting in one certificate lets in every other with the same key. */
static void check_sharers_of_key(struct members *members, const struct member *unwanted)
{
    const struct member *taken_for = find_by_alias(members, &unwanted->aliases);
    for (struct member *member = members->items; member < members->items + members->count;
         member++) {
        if (member->is_impostor || strcmp(member->key_hash, unwanted->key_hash) != 0)
            continue;
        member->is_impostor = strcmp(unwanted->name, member->name) != 0 ||
                              (taken_for && strcmp(taken_for->name, member->name) != 0);
        if (member->is_impostor)
            strlist_take(&members->left_out,
                         xasprintf("%s: its key would also let in %s, under another name; give "
                                   "\"%s\" a new key",
                                   member->file, unwanted->file, member->name));
    }
}

static void find_impostors(struct members *members, const struct members *refused)
{
    if (!members->count)
        return;
    qsort(members->items, members->count, sizeof *members->items, compare_users);
    for (size_t i = 0; i < members->count; i++)
        check_aliases(members, &members->items[i]);
    for (size_t i = 0; i < members->count; i++)
        if (members->items[i].is_impostor)
            check_sharers_of_key(members, &members->items[i]);
    for (size_t i = 0; i < refused->count; i++)
        check_sharers_of_key(members, &refused->items[i]);
}

static bool check_admins(const struct members *members, const struct strlist *admins,
                         struct error *error)
{
    struct strlist found = {0};
    for (size_t i = 0; i < members->count; i++)
        if (members->items[i].is_admin && !members->items[i].is_impostor)
            strlist_add(&found, members->items[i].name);
    bool ok = true;
    for (size_t i = 0; ok && i < admins->count; i++)
        ok = strlist_has_nocase(&found, admins->items[i]) ||
             error_set(error, "--admin: there is no certificate in force for \"%s\"",
                       admins->items[i]);
    ok = ok && (found.count ||
                error_set(error, "nobody could call the nodes: name a certificate with --admin"));
    strlist_free(&found);
    return ok;
}

bool members_read(struct members *members, const struct strlist *paths,
                  const struct strlist *admins, struct error *error)
{
    struct reading reading = {.members = members, .admins = admins};
    char *signed_ones = xasprintf("%s/signed", paths->items[0]);
    mbed_prepare();
    bool ok = load_trust(&reading.trust, paths->items[0], error) &&
              ((paths->count > 1 && access(signed_ones, F_OK) != 0) ||
               read_path(&reading, signed_ones, error));
    for (size_t i = 1; ok && i < paths->count; i++)
        ok = read_path(&reading, paths->items[i], error);
    trust_free(&reading.trust);
    free(signed_ones);
    if (ok)
        find_impostors(members, &reading.refused);
    members_free(&reading.refused);
    return ok && check_admins(members, admins, error);
}

void members_free(struct members *members)
{
    for (size_t i = 0; i < members->count; i++) {
        free(members->items[i].file);
        free(members->items[i].name);
        free(members->items[i].user);
        strlist_free(&members->items[i].aliases);
    }
    free(members->items);
    strlist_free(&members->left_out);
}
