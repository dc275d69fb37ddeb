#include "listener/root/config/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/units.h"

#define PASSWD_FILE "/etc/passwd"
#define GROUP_FILE "/etc/group"

static bool has_member(const struct group *group, const char *name)
{
    for (char **member = group->gr_mem; *member; member++)
        if (strcmp(*member, name) == 0)
            return true;
    return false;
}

static void add_groups(struct account *account)
{
    *ARRAY_PUSH(account->groups, account->group_count) = account->gid;
    FILE *file = fopen(GROUP_FILE, "re");
    if (!file)
        return;
    for (const struct group *group; (group = fgetgrent(file));)
        if (group->gr_gid != account->gid && has_member(group, account->name))
            *ARRAY_PUSH(account->groups, account->group_count) = group->gr_gid;
    fclose(file);
}

/* Lines that start with + or - stand for NIS, and read as uid 0. */
static const struct passwd *next_user(FILE *file)
{
    const struct passwd *user;
    while ((user = fgetpwent(file)) && strchr("+-", user->pw_name[0]))
        continue;
    return user;
}

bool account_find(struct account *account, const char *user, struct error *error)
{
    int64_t uid = -1;
    bool numeric = units_number(user, 0, UINT32_MAX - 1, &uid, error);
    FILE *file = fopen(PASSWD_FILE, "re");
    if (!file)
        return error_errno(error, PASSWD_FILE);
    const struct passwd *entry;
    while ((entry = next_user(file)))
        if (numeric ? entry->pw_uid == uid : strcmp(entry->pw_name, user) == 0)
            break;
    fclose(file);
    if (!entry)
        return error_set(error, "no user \"%s\" in " PASSWD_FILE, user);
    *account = (struct account){.name = xstrdup(entry->pw_name),
                                .home = xstrdup(entry->pw_dir),
                                .uid = entry->pw_uid,
                                .gid = entry->pw_gid};
    if (account->uid != geteuid())
        add_groups(account);
    return true;
}

void account_free(struct account *account)
{
    free(account->name);
    free(account->home);
    free(account->groups);
    *account = (struct account){0};
}

/* A group that is not in the file may have any members. */
static bool only_member_is(FILE *groups, gid_t gid, const char *name)
{
    bool known = false;
    for (const struct group *group; (group = fgetgrent(groups));) {
        if (group->gr_gid != gid)
            continue;
        known = true;
        for (char **member = group->gr_mem; *member; member++)
            if (strcmp(*member, name) != 0 && strcmp(*member, "root") != 0)
                return false;
    }
    return known;
}

bool account_group_is_private(gid_t gid, uid_t uid)
{
    FILE *users = fopen(PASSWD_FILE, "re");
    FILE *groups = fopen(GROUP_FILE, "re");
    char name[256] = "root";
    bool alone = users && groups;
    for (const struct passwd *user; alone && (user = next_user(users));) {
        if (user->pw_uid == uid)
            snprintf(name, sizeof name, "%s", user->pw_name);
        else if (user->pw_gid == gid && user->pw_uid != 0)
            alone = false;
    }
    alone = alone && only_member_is(groups, gid, name);
    if (users)
        fclose(users);
    if (groups)
        fclose(groups);
    return alone;
}
