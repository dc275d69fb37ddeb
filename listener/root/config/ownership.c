#include "listener/root/config/ownership.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/base/files.h"
#include "listener/root/config/accounts.h"

#define LINKS_MAX 40

struct walk {
    uid_t also;
    uid_t root; /* the owner of /, who is not 0 inside a user namespace */
    struct buffer reached;
    char *ahead;
    int links;
    bool missing;
};

static bool check_one(const struct walk *walk, const char *path, const struct stat *status,
                      bool is_last, struct error *error)
{
    uid_t owner = status->st_uid;
    if (owner != 0 && owner != walk->root && owner != geteuid() && owner != walk->also)
        return error_set(error, "%s belongs to user %u", path, (unsigned)owner);
    /* In a sticky directory others can add names, but not replace the one checked next. */
    if (S_ISLNK(status->st_mode) || S_ISCHR(status->st_mode) ||
        (S_ISDIR(status->st_mode) && (status->st_mode & S_ISVTX) && !is_last))
        return true;
    if (status->st_mode & S_IWOTH)
        return error_set(error, "anyone can write %s", path);
    if (!(status->st_mode & S_IWGRP))
        return true;
    if (lgetxattr(path, "system.posix_acl_access", NULL, 0) > 0)
        return error_set(error, "an access control list lets others write %s", path);
    if (account_group_is_private(status->st_gid, owner))
        return true;
    /* Puppet gives its ssldir this mode again on every run, so chmod is no cure. */
    if (status->st_mode == (S_IFDIR | 0771))
        return error_set(error,
                         "group %u can write %s; if that is Puppet's, put \"ssldir = %s "
                         "{mode = 0751}\" in puppet.conf",
                         (unsigned)status->st_gid, path, path);
    return error_set(error, "group %u can write %s", (unsigned)status->st_gid, path);
}

static void cut_to(struct buffer *path, size_t length)
{
    path->length = length;
    buffer_add(path, "", 0);
}

/* Puts the target of the link just reached in front of what is left to walk. */
static bool follow_link(struct walk *walk, size_t parent_length, const char *rest,
                        struct error *error)
{
    char target[PATH_MAX];
    ssize_t length = readlink(walk->reached.data, target, sizeof target);
    if (length <= 0 || ++walk->links > LINKS_MAX)
        return error_set(error, "cannot follow the link %s", walk->reached.data);
    cut_to(&walk->reached, target[0] == '/' ? 0 : parent_length);
    char *ahead = xasprintf("%.*s%s", (int)length, target, rest);
    free(walk->ahead);
    walk->ahead = ahead;
    return true;
}

static bool walk_path(struct walk *walk, struct error *error)
{
    for (const char *at = walk->ahead; *(at += strspn(at, "/"));) {
        size_t parent_length = walk->reached.length;
        size_t length = strcspn(at, "/");
        buffer_printf(&walk->reached, "/%.*s", (int)length, at);
        at += length;
        struct stat status;
        if (lstat(walk->reached.data, &status) != 0) {
            walk->missing = errno == ENOENT;
            return error_errno(error, "cannot examine %s", walk->reached.data);
        }
        if (!check_one(walk, walk->reached.data, &status, !at[strspn(at, "/")], error))
            return false;
        if (!S_ISLNK(status.st_mode))
            continue;
        if (!follow_link(walk, parent_length, at, error))
            return false;
        at = walk->ahead;
    }
    return true;
}

bool ownership_check_for(const char *path, uid_t also, struct error *error)
{
    struct stat top;
    if (stat("/", &top) != 0)
        return error_errno(error, "cannot examine /");
    struct walk walk = {.also = also, .root = top.st_uid, .ahead = path_absolute(path)};
    bool ok = check_one(&walk, "/", &top, false, error) && walk_path(&walk, error);
    free(walk.ahead);
    buffer_free(&walk.reached);
    if (ok)
        return true;
    if (walk.missing)
        error_set(error, "%s: %s", path, strerror(ENOENT));
    else
        error_set(error, "%s: not trusted, because %s", path, error->text);
    errno = walk.missing ? ENOENT : EPERM;
    return false;
}

bool ownership_check_so_far(const char *path, struct error *error)
{
    return ownership_check(path, error) || errno == ENOENT;
}

bool ownership_check(const char *path, struct error *error)
{
    return ownership_check_for(path, 0, error);
}
