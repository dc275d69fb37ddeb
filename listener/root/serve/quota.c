#include "listener/root/serve/quota.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "listener/root/system/log.h"

/* Further callers share the last account. */
#define ACCOUNTS_MAX 256
#define FORGIVEN_MS (5 * MINUTE_MS)
#define NOTES_APART_MS MINUTE_MS

static const struct {
    double a_day;
    const char *what;
} limits[QUOTA_COUNT] = {
    [QUOTA_LOOKS] = {16 << 20, "audit lines for requests that only ask"},
    [QUOTA_REFUSALS] = {2 << 20, "audit lines for refused requests"},
    [QUOTA_WORK] = {256 << 20, "requests that change something"},
    [QUOTA_TOMBSTONES] = {1000, "records of jobs that never arrived"},
};

struct quota_account {
    char *name;
    double repaid_at_ms[QUOTA_COUNT]; /* on the steady clock */
    int64_t turned_down[QUOTA_COUNT];
    int64_t next_note_ms;
};

static bool is_repaid_within(const struct quota_account *account, int64_t span_ms)
{
    for (int quota = 0; quota < QUOTA_COUNT; quota++)
        if (account->repaid_at_ms[quota] > (double)(clock_steady_ms() + span_ms))
            return false;
    return true;
}

static struct quota_account *account_of(struct quotas *quotas, const struct caller *caller)
{
    struct quota_account *account = NULL;
    for (size_t i = 0; i < quotas->count; i++) {
        if (strcmp(quotas->accounts[i].name, caller->name) == 0)
            return &quotas->accounts[i];
        if (!account && is_repaid_within(&quotas->accounts[i], 0))
            account = &quotas->accounts[i];
    }
    if (!account && quotas->count == ACCOUNTS_MAX)
        return &quotas->accounts[ACCOUNTS_MAX - 1];
    if (!account)
        account = ARRAY_PUSH(quotas->accounts, quotas->count);
    free(account->name);
    *account = (struct quota_account){.name = xstrdup(caller->name)};
    return account;
}

bool quota_allows(struct quotas *quotas, const struct caller *caller, enum quota quota)
{
    if (caller->local)
        return true;
    struct quota_account *account = account_of(quotas, caller);
    int64_t now_ms = clock_steady_ms();
    bool allows = account->repaid_at_ms[quota] < (double)(now_ms + DAY_MS);
    account->turned_down[quota] += !allows;
    if (account->turned_down[quota] && now_ms >= account->next_note_ms) {
        log_warning("%s is past its quota of %s; turned down %" PRId64, caller->name,
                    limits[quota].what, account->turned_down[quota]);
        account->turned_down[quota] = 0;
        account->next_note_ms = now_ms + NOTES_APART_MS;
    }
    return allows;
}

void quota_charge(struct quotas *quotas, const struct caller *caller, enum quota quota,
                  size_t amount)
{
    if (caller->local)
        return;
    double *repaid_at_ms = &account_of(quotas, caller)->repaid_at_ms[quota];
    if (*repaid_at_ms < (double)clock_steady_ms())
        *repaid_at_ms = (double)clock_steady_ms();
    *repaid_at_ms += (double)amount / limits[quota].a_day * (double)DAY_MS;
}

bool quotas_may_be_forgotten(const struct quotas *quotas)
{
    for (size_t i = 0; i < quotas->count; i++)
        if (!is_repaid_within(&quotas->accounts[i], FORGIVEN_MS))
            return false;
    return true;
}

void quotas_free(struct quotas *quotas)
{
    for (size_t i = 0; i < quotas->count; i++)
        free(quotas->accounts[i].name);
    free(quotas->accounts);
}
