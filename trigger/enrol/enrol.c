#include "trigger/enrol/enrol.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/tls/certificate.h"
#include "common/tls/encode.h"
#include "common/tls/key.h"
#include "common/tls/passphrase.h"
#include "common/tls/pem.h"
#include "trigger/enrol/fingerprint.h"
#include "trigger/process/console.h"
#include "trigger/process/status.h"

#define API "/puppet-ca/v1/"
/* X.509's limit on a common name. */
#define NAME_SIZE_MAX 64
#define POLL_FIRST_MS INT64_C(250)
#define POLL_LONGEST_MS (5 * SECOND_MS)
#define QUOTED_MAX 300
/* Under its real name, a key without its certificate would stop every other command. */
#define PENDING_SUFFIX ".pending"

enum stage {
    STAGE_UNSENT,
    STAGE_WAITING,
    STAGE_SIGNED,
    STAGE_REFUSED,
};

struct enrolment {
    const struct enrol_plan *plan;
    enum stage stage;
    struct tls_files files;
    struct trust trust;
    mbedtls_pk_context key;
    char *pending_key; /* its path; NULL if the key has its real name already */
};

bool enrol_check_name(const char *name, struct error *error)
{
    if (strcmp(name, "ca") == 0)
        return error_set(error, "\"ca\" is the name of the CA itself");
    return (text_made_of(name, TEXT_LOWER TEXT_DIGITS ".-_@") && name[0] != '.' &&
            strlen(name) <= NAME_SIZE_MAX) ||
           error_set(error,
                     "\"%s\" cannot name a Puppet certificate: use up to %d lower-case letters, "
                     "digits and . - _ @",
                     name, NAME_SIZE_MAX);
}

static bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

static bool save(const char *path, const struct buffer *bytes, mode_t mode, struct error *error)
{
    char *directory = path_directory(path);
    bool ok = directory_make(directory, 0700, error) &&
              file_replace(path, bytes->data, bytes->length, mode, FILE_SYNCED, error);
    free(directory);
    return ok;
}

static bool refuse_response(const struct http_response *response, const char *what,
                            struct error *error)
{
    const char *text = buffer_text(&response->body);
    int length = (int)text_whole_characters(text, strnlen(text, QUOTED_MAX));
    int line = (int)strcspn(text, "\r\n");
    return error_set(error, "the server answered %s with status %d%s%.*s", what, response->status,
                     line ? ": " : "", line < length ? line : length, text);
}

/* Leaves `out` empty if the CA has no such thing. Only the CA's own file needs no trust. */
static bool fetch(struct enrolment *enrolment, const char *kind, const char *name,
                  struct buffer *out, struct error *error)
{
    struct trust *trust = enrolment->trust.authority_count ? &enrolment->trust : NULL;
    char *path = xasprintf(API "%s/%s", kind, name);
    struct http_response response;
    bool ok = https_request(&enrolment->plan->server, trust, path, NULL, &response, error) &&
              (response.status == HTTP_OK || response.status == HTTP_NOT_FOUND ||
               refuse_response(&response, path, error));
    if (ok && response.status == HTTP_OK)
        buffer_add(out, response.body.data, response.body.length);
    buffer_free(&response.body);
    free(path);
    return ok;
}

static bool fetch_from_ca(struct enrolment *enrolment, const char *kind, struct tls_file *file,
                          const char *label, struct error *error)
{
    file->name = xasprintf("the server's %s", label);
    return fetch(enrolment, kind, "ca", &file->bytes, error) &&
           (file->bytes.length || error_set(error, "%s has no %s; is it Puppet's CA server?",
                                            enrolment->plan->server.name.host, label));
}

static bool confirm_ca(const struct enrolment *enrolment, const struct fingerprint *found,
                       struct error *error)
{
    console_note("the CA calls itself \"%s\"; its file has the SHA-256 fingerprint",
                 certificate_label(&enrolment->trust.bundle.subject).text);
    console_note("    %s", found->text);
    console_note("compare that with \"sha256sum $(puppet config print cacert)\" on the CA host");
    if (!console_can_ask())
        return error_set(error, "there is no terminal to confirm it on; give --fingerprint");
    return console_confirm("Is it the same?") ||
           error_set(error, "the CA was not trusted, and nothing was stored");
}

/* The fingerprint covers the whole file, as Puppet's ca_fingerprint does, so none can be added. */
static bool trust_ca(struct enrolment *enrolment, struct error *error)
{
    const struct enrol_plan *plan = enrolment->plan;
    struct tls_file *ca = &enrolment->files.ca;
    bool stored = exists(plan->paths.ca);
    if (!(stored ? tls_file_read(ca, plan->paths.ca, TLS_FILE_MAX, error)
                 : fetch_from_ca(enrolment, "certificate", ca, "CA file", error)))
        return false;
    struct fingerprint found = fingerprint_of(der_of(&ca->bytes)), given;
    if (plan->fingerprint && !fingerprint_parse(plan->fingerprint, &given, error))
        return false;
    if (plan->fingerprint && strcmp(given.text, found.text) != 0)
        return error_set(error,
                         "%s has the fingerprint %s, and not the one given. That is the SHA-256 "
                         "sum of the whole file, not of one certificate in it",
                         ca->name, found.text);
    if (!trust_load(&enrolment->trust, &enrolment->files, error))
        return false;
    return stored || ((plan->fingerprint || confirm_ca(enrolment, &found, error)) &&
                      save(plan->paths.ca, &ca->bytes, 0644, error));
}

static bool is_older(struct crl_set *stored, mbedtls_x509_crt *ca, const struct crl *crl)
{
    const struct crl *known = crl_set_choose(stored, ca, NULL);
    return known && crl_compare(crl, known) < 0;
}

/* A server that was revoked could otherwise undo that, with a list from before. */
static bool check_crl(struct trust *trust, const char *stored_path, struct error *error)
{
    if (trust->trouble)
        return error_set(error, "%s", trust->trouble);
    struct buffer bytes = {0};
    struct crl_set stored = {0};
    struct error no_matter; /* a missing or broken one is simply replaced */
    if (file_read(stored_path, TLS_CRL_FILE_MAX, &bytes, &no_matter))
        crl_set_add(&stored, stored_path, bytes.data, bytes.length, &no_matter);
    bool ok = true;
    int64_t now = clock_wall_ms();
    for (mbedtls_x509_crt *ca = &trust->bundle; ok && ca; ca = ca->next) {
        if (!mbed_is_ca(ca) || certificate_time(&ca->valid_to) < now)
            continue;
        const struct crl *crl = trust_current_crl(trust, ca, now, error);
        ok = crl && (!is_older(&stored, ca, crl) ||
                     error_set(error, "the server's CRL is older than %s", stored_path));
    }
    crl_set_free(&stored);
    buffer_free(&bytes);
    return ok;
}

/* From here on the server's own certificate is checked against the CRL too. */
static bool update_crl(struct enrolment *enrolment, struct error *error)
{
    const char *path = enrolment->plan->paths.crl;
    struct tls_file *crl = &enrolment->files.crl;
    if (strcmp(path, SETTING_NONE) == 0)
        return true;
    if (!fetch_from_ca(enrolment, "certificate_revocation_list", crl, "CRL", error))
        return false;
    trust_free(&enrolment->trust);
    enrolment->trust = (struct trust){0};
    return trust_load(&enrolment->trust, &enrolment->files, error) &&
           check_crl(&enrolment->trust, path, error) && save(path, &crl->bytes, 0644, error);
}

static bool prepare_key(struct enrolment *enrolment, struct error *error)
{
    const char *path = enrolment->plan->paths.key;
    struct tls_file *file = &enrolment->files.key;
    if (!exists(path))
        path = enrolment->pending_key = xasprintf("%s" PENDING_SUFFIX, path);
    bool encrypted;
    if (exists(path))
        return tls_file_read(file, path, TLS_FILE_MAX, error) &&
               key_parse(&enrolment->key, file, passphrase_ask, &encrypted, error);
    return key_generate(&enrolment->key, 0, &file->bytes, error) &&
           save(path, &file->bytes, 0600, error);
}

static bool refuse_taken_name(struct enrolment *enrolment, const char *what, struct error *error)
{
    const char *name = enrolment->plan->name;
    enrolment->stage = STAGE_REFUSED;
    return error_set(error,
                     "the CA has %s for %s already, with another key. Choose another name, or run "
                     "\"puppetserver ca clean --certname %s\" on the CA host",
                     what, name, name);
}

/* Anyone may ask for any name, so whoever signs must be able to tell this request from others. */
static bool announce_request(struct enrolment *enrolment, const struct buffer *pem,
                             struct error *error)
{
    struct pem_list list = {0};
    mbedtls_x509_csr request;
    mbedtls_x509_csr_init(&request);
    bool ours =
        pem_read(pem->data, pem->length, PEM_REQUEST, &list, error) &&
        !mbedtls_x509_csr_parse_der(&request, der_of(list.items).bytes, list.items->length) &&
        key_same_public(&request.pk, &enrolment->key) && mbed_request_signed(&request);
    if (ours) {
        console_note("on the CA host, \"puppetserver ca list\" should show your request as");
        console_note("    %s  (SHA256)  %s", enrolment->plan->name,
                     fingerprint_of(der_of(list.items)).text);
        console_note("if it does: puppetserver ca sign --certname %s", enrolment->plan->name);
        enrolment->stage = STAGE_WAITING;
    }
    mbedtls_x509_csr_free(&request);
    pem_list_free(&list);
    return ours || refuse_taken_name(enrolment, "a request", error);
}

static bool submit_request(struct enrolment *enrolment, struct error *error)
{
    const struct enrol_plan *plan = enrolment->plan;
    struct subject subject = {plan->name, &enrolment->key, .alt_names = &(struct strlist){0}};
    struct buffer pem = {0};
    struct http_response response = {0};
    char *path = xasprintf(API "certificate_request/%s", plan->name);
    bool ok = encode_request(&subject, &pem, error) &&
              https_request(&plan->server, &enrolment->trust, path, &pem, &response, error) &&
              (response.status == HTTP_OK || refuse_response(&response, "the request", error));
    free(path);
    buffer_free(&response.body);
    buffer_free(&pem);
    return ok;
}

/* Whether nodes would take it, and for this name. */
static bool check_certificate(struct enrolment *enrolment, mbedtls_x509_crt *chain,
                              struct error *error)
{
    const char *name = enrolment->plan->name;
    struct verification verification = {&enrolment->trust, .holder = TLS_CLIENT};
    trust_verify_chain(&verification, chain);
    if (verification.fault != FAULT_NONE)
        return error_set(error, "%s: %s", enrolment->files.cert.name, verification.cause.text);
    return strcmp(verification.identity.name, name) == 0 ||
           error_set(error, "%s is for %s, not for %s", enrolment->files.cert.name,
                     verification.identity.name, name);
}

static bool take_certificate(struct enrolment *enrolment, struct error *error)
{
    mbedtls_x509_crt chain;
    mbedtls_x509_crt_init(&chain);
    bool ok = certificate_parse(&chain, &enrolment->files.cert, error) &&
              (key_same_public(&chain.pk, &enrolment->key) ||
               refuse_taken_name(enrolment, "a certificate", error)) &&
              check_certificate(enrolment, &chain, error);
    mbedtls_x509_crt_free(&chain);
    enrolment->stage = ok ? STAGE_SIGNED : STAGE_REFUSED;
    return ok;
}

/*
 * Moves to the stage that the CA shows. The request is fetched first: signing makes the certificate
 * before it removes the request, so finding neither means that there is neither.
 */
static bool look_at_ca(struct enrolment *enrolment, struct error *error)
{
    const char *name = enrolment->plan->name;
    struct buffer request = {0};
    struct buffer *certificate = &enrolment->files.cert.bytes;
    bool ok = fetch(enrolment, "certificate_request", name, &request, error) &&
              fetch(enrolment, "certificate", name, certificate, error);
    if (ok && certificate->length) {
        ok = take_certificate(enrolment, error);
    } else if (ok && request.length && enrolment->stage == STAGE_UNSENT) {
        ok = announce_request(enrolment, &request, error);
    } else if (ok && !request.length && enrolment->stage == STAGE_WAITING) {
        enrolment->stage = STAGE_REFUSED;
        ok = error_set(error, "the request was removed from the CA, and not signed");
    }
    buffer_free(&request);
    return ok;
}

/* A person may take hours to sign, so a server that is away meanwhile is waited for too. */
static bool await_signature(struct enrolment *enrolment, struct error *error)
{
    int64_t give_up_at_ms = clock_steady_ms() + enrolment->plan->wait_ms;
    int64_t pause_ms = POLL_FIRST_MS;
    bool answered = true;
    if (enrolment->stage == STAGE_WAITING && enrolment->plan->wait_ms)
        console_note("waiting for that; after Ctrl-C, the same command goes on from here");
    while (enrolment->stage == STAGE_WAITING) {
        int64_t left_ms = give_up_at_ms - clock_steady_ms();
        if (left_ms <= 0)
            return error_set(error, "not signed yet; run the same command again once it is");
        poll(NULL, 0, (int)(pause_ms < left_ms ? pause_ms : left_ms));
        pause_ms = 2 * pause_ms < POLL_LONGEST_MS ? 2 * pause_ms : POLL_LONGEST_MS;
        bool answered_before = answered;
        answered = look_at_ca(enrolment, error);
        if (!answered && answered_before && enrolment->stage == STAGE_WAITING)
            console_note("%s; still waiting", error->text);
    }
    return enrolment->stage == STAGE_SIGNED;
}

static bool get_certificate(struct enrolment *enrolment, struct error *error)
{
    const struct tls_paths *paths = &enrolment->plan->paths;
    enrolment->files.cert.name = xstrdup("the certificate that the CA issued");
    if (!prepare_key(enrolment, error) || !look_at_ca(enrolment, error))
        return false;
    if (enrolment->stage == STAGE_UNSENT &&
        (!submit_request(enrolment, error) || !look_at_ca(enrolment, error)))
        return false;
    if (enrolment->stage == STAGE_UNSENT)
        return error_set(error, "the CA took the request, and has not kept it");
    if (!await_signature(enrolment, error))
        return false;
    /* The key first: if this is cut short in between, the next call fetches the certificate. */
    if (enrolment->pending_key && rename(enrolment->pending_key, paths->key) != 0)
        return error_errno(error, "cannot rename %s", enrolment->pending_key);
    return save(paths->cert, &enrolment->files.cert.bytes, 0644, error);
}

static bool check_stored_certificate(struct enrolment *enrolment, struct error *error)
{
    const struct tls_paths *paths = &enrolment->plan->paths;
    struct tls_file *file = &enrolment->files.cert;
    mbedtls_x509_crt chain;
    mbedtls_x509_crt_init(&chain);
    bool ok = tls_file_read(file, paths->cert, TLS_FILE_MAX, error) &&
              certificate_parse(&chain, file, error) &&
              check_certificate(enrolment, &chain, error) &&
              (exists(paths->key) || error_set(error, "%s has no key %s", paths->cert, paths->key));
    mbedtls_x509_crt_free(&chain);
    return ok || error_set(error, "%s. To enrol afresh, move the certificate and its key away",
                           error->text);
}

int enrol_run(const struct enrol_plan *plan)
{
    prctl(PR_SET_DUMPABLE, 0); /* a core would hold the key */
    mbed_prepare();
    struct enrolment enrolment = {.plan = plan};
    mbedtls_pk_init(&enrolment.key);
    struct error error;
    bool enrolled = exists(plan->paths.cert);
    bool ok = trust_ca(&enrolment, &error) && update_crl(&enrolment, &error) &&
              (enrolled ? check_stored_certificate : get_certificate)(&enrolment, &error);
    if (!ok)
        console_note("%s", error.text);
    else if (enrolled)
        console_note("enrolled as %s already%s", plan->name,
                     enrolment.files.crl.name ? "; the CRL is now the CA's latest" : "");
    else
        console_note("enrolled as %s, with the key in %s; the nodes' ACL must now name you",
                     plan->name, plan->paths.key);
    mbedtls_pk_free(&enrolment.key);
    trust_free(&enrolment.trust);
    tls_files_free(&enrolment.files);
    free(enrolment.pending_key);
    return ok ? STATUS_GOOD : STATUS_NOT_GOOD;
}
