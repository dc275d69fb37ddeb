#include "listener/root/config/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/units.h"

#define PASSWD_FILE "/etc/passwd"
#define GROUP_FILE "/etc/group"

/* Workers read these too, so libc's own buffer and lock would be shared, even across a fork. */
struct table {
    FILE *file;
    char *space;
    size_t size;
    struct passwd user;
    struct group group;
};

static bool table_open(struct table *table, const char *path)
{
    struct stat status = {0};
    *table = (struct table){.file = fopen(path, "re")};
    if (!table->file)
        return false;
    fstat(fileno(table->file), &status);
    /* Room for the whole file as one line, with a pointer for each member of one letter. */
    table->size = (size_t)status.st_size * (1 + sizeof(char *) / 2) + BUFSIZ;
    table->space = xrealloc(NULL, table->size);
    return true;
}

static void table_close(struct table *table)
{
    if (table->file)
        fclose(table->file);
    free(table->space);
}

static const struct group *next_group(struct table *table)
{
    struct group *group = NULL;
    fgetgrent_r(table->file, &table->group, table->space, table->size, &group);
    return group;
}

/* Lines that start with + or - stand for NIS, and read as uid 0. */
static const struct passwd *next_user(struct table *table)
{
    struct passwd *user = NULL;
    while (fgetpwent_r(table->file, &table->user, table->space, table->size, &user) == 0)
        if (!strchr("+-", user->pw_name[0]))
            return user;
    return NULL;
}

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
    struct table groups;
    if (!table_open(&groups, GROUP_FILE))
        return;
    for (const struct group *group; (group = next_group(&groups));)
        if (group->gr_gid != account->gid && has_member(group, account->name))
            *ARRAY_PUSH(account->groups, account->group_count) = group->gr_gid;
    table_close(&groups);
}

bool account_find(struct account *account, const char *user, struct error *error)
{
    int64_t uid = -1;
    bool numeric = units_number(user, 0, UINT32_MAX - 1, &uid, error);
    struct table users;
    if (!table_open(&users, PASSWD_FILE))
        return error_errno(error, PASSWD_FILE);
    const struct passwd *entry;
    while ((entry = next_user(&users)))
        if (numeric ? entry->pw_uid == uid : strcmp(entry->pw_name, user) == 0)
            break;
    if (entry)
        *account = (struct account){.name = xstrdup(entry->pw_name),
                                    .home = xstrdup(entry->pw_dir),
                                    .uid = entry->pw_uid,
                                    .gid = entry->pw_gid};
    table_close(&users);
    if (!entry)
        return error_set(error, "no user \"%s\" in " PASSWD_FILE, user);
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
static bool only_member_is(struct table *groups, gid_t gid, const char *name)
{
    bool known = false;
    for (const struct group *group; (group = next_group(groups));) {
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
    struct table users;
    struct table groups = {0};
    char name[256] = "root";
    bool alone = table_open(&users, PASSWD_FILE) && table_open(&groups, GROUP_FILE);
    for (const struct passwd *user; alone && (user = next_user(&users));) {
        if (user->pw_uid == uid)
            snprintf(name, sizeof name, "%s", user->pw_name);
        else if (user->pw_gid == gid && user->pw_uid != 0)
            alone = false;
    }
    alone = alone && only_member_is(&groups, gid, name);
    table_close(&users);
    table_close(&groups);
    return alone;
}
