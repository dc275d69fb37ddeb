#include "listener/root/fronts/plan.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/tls/files.h"
#include "listener/root/config/accounts.h"
#include "listener/root/config/ownership.h"

static bool read_user(struct plan *plan, const char *user, struct error *error)
{
    struct account account;
    if (geteuid() != 0)
        return true;
    if (!account_find(&account, user ? user : "rouse", error) &&
        (user || !account_find(&account, "nobody", error)))
        return error_set(error, "the front needs a user: %s", error->text);
    plan->uid = account.uid;
    plan->gid = account.gid;
    account_free(&account);
    return true;
}

/* Whoever can change the CA is every admin. Puppet's own account often owns these files. */
static bool read_file(struct plan *plan, enum front_file which, const char *path,
                      struct error *error)
{
    struct account puppet;
    uid_t also = 0;
    if (account_find(&puppet, "puppet", error) || account_find(&puppet, "pe-puppet", error)) {
        also = puppet.uid;
        account_free(&puppet);
    }
    size_t limit = which == FRONT_CRL ? TLS_CRL_FILE_MAX : TLS_FILE_MAX;
    return ownership_check_for(path, also, error) &&
           sealed_from_file(&plan->files[which], path, limit, error);
}

/* The one in runtime_dir is there only while state_dir could not take it, so it is the newer. */
static void read_pushed_crl(struct plan *plan, const struct gateway_settings *settings)
{
    const char *directories[] = {settings->runtime_dir, settings->state_dir};
    struct sealed *pushed = &plan->files[FRONT_PUSHED_CRL];
    for (size_t at = 0; at < COUNT_OF(directories) && !pushed->name; at++) {
        struct error error;
        char *path = xasprintf("%s/" PUSHED_CRL_NAME, directories[at]);
        errno = 0;
        /* A shortage of our own must not quietly undo a revocation. */
        if (!sealed_from_file(pushed, path, TLS_CRL_FILE_MAX, &error) && !plan->crl_problem &&
            (errno == EMFILE || errno == ENFILE || errno == ENOMEM))
            plan->crl_problem = xstrdup(error.text);
        free(path);
    }
}

static void read_crls(struct plan *plan, const struct gateway_settings *settings)
{
    struct error error;
    if (strcmp(settings->tls.crl, SETTING_NONE) == 0)
        return;
    if (!read_file(plan, FRONT_CRL, settings->tls.crl, &error))
        plan->crl_problem = xstrdup(error.text);
    read_pushed_crl(plan, settings);
}

bool plan_read(struct plan *plan, const struct gateway_settings *settings, struct error *error)
{
    *plan = (struct plan){.session_lifetime_ms = settings->session_lifetime_ms};
    read_crls(plan, settings);
    plan->network_count = settings->allow_from.count;
    plan->allow_from = xcalloc(plan->network_count, sizeof *plan->allow_from);
    for (size_t at = 0; at < plan->network_count; at++)
        if (!network_parse(settings->allow_from.items[at], &plan->allow_from[at], error)) {
            plan->allow_from[at] = (struct network){.bits = 128}; /* nobody */
            return false;
        }
    return read_user(plan, settings->user, error) &&
           read_file(plan, FRONT_CA, settings->tls.ca, error) &&
           read_file(plan, FRONT_CERT, settings->tls.cert, error) &&
           read_file(plan, FRONT_KEY, settings->tls.key, error);
}

static bool copy_files(struct plan *to, const struct plan *from, enum front_file first,
                       enum front_file last, struct error *error)
{
    for (size_t at = first; at <= last; at++) {
        sealed_free(&to->files[at]);
        if (!sealed_copy(&to->files[at], &from->files[at], error))
            return false;
    }
    return true;
}

bool plan_borrow_identity(struct plan *plan, const struct plan *lender, struct error *error)
{
    plan->uid = lender->uid;
    plan->gid = lender->gid;
    return copy_files(plan, lender, FRONT_CA, FRONT_KEY, error);
}

bool plan_copy(struct plan *copy, const struct plan *original, struct error *error)
{
    plan_free(copy);
    *copy = *original;
    memset(copy->files, 0, sizeof copy->files);
    copy->crl_problem = original->crl_problem ? xstrdup(original->crl_problem) : NULL;
    copy->allow_from = xcalloc(copy->network_count, sizeof *copy->allow_from);
    for (size_t at = 0; at < copy->network_count; at++)
        copy->allow_from[at] = original->allow_from[at];
    /* The key last: whatever a failure leaves cannot start a front, let alone one with no CRL. */
    return copy_files(copy, original, FRONT_CRL, FRONT_PUSHED_CRL, error) &&
           copy_files(copy, original, FRONT_CA, FRONT_KEY, error);
}

static bool same_files(const struct plan *a, const struct plan *b, enum front_file first,
                       enum front_file last)
{
    for (size_t at = first; at <= last; at++)
        if (!sealed_equal(&a->files[at], &b->files[at]))
            return false;
    return true;
}

bool plan_same_identity(const struct plan *a, const struct plan *b)
{
    return a->uid == b->uid && a->gid == b->gid && same_files(a, b, FRONT_CA, FRONT_KEY);
}

bool plan_same_crl(const struct plan *a, const struct plan *b)
{
    return !a->crl_problem == !b->crl_problem && same_files(a, b, FRONT_CRL, FRONT_PUSHED_CRL);
}

bool plan_equal(const struct plan *a, const struct plan *b)
{
    if (a->network_count != b->network_count || a->sockets_version != b->sockets_version ||
        a->session_lifetime_ms != b->session_lifetime_ms)
        return false;
    for (size_t at = 0; at < a->network_count; at++)
        if (a->allow_from[at].bits != b->allow_from[at].bits ||
            !network_contains(&a->allow_from[at], &b->allow_from[at].address))
            return false;
    return plan_same_identity(a, b) && plan_same_crl(a, b);
}

void plan_free(struct plan *plan)
{
    for (size_t at = 0; at < COUNT_OF(plan->files); at++)
        sealed_free(&plan->files[at]);
    free(plan->crl_problem);
    free(plan->allow_from);
    *plan = (struct plan){0};
}
