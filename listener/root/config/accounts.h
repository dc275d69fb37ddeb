/* Users and groups from /etc/passwd and /etc/group. NSS is never asked: it hangs on a sick node. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "common/base/error.h"

struct account {
    char *name;
    char *home;
    uid_t uid;
    gid_t gid;
    gid_t *groups; /* none for our own user, whom we need not become */
    size_t group_count;
};

/* `user` is a name or a number. Free the account only after success. */
bool account_find(struct account *account, const char *user, struct error *error);
void account_free(struct account *account);
/* Whether no user but root and `uid` belongs to the group. */
bool account_group_is_private(gid_t gid, uid_t uid);
