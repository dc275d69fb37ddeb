#include "listener/root/config/libexec.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "build_settings.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "listener/ipc/setup.h"
#include "listener/root/config/accounts.h"
#include "listener/root/config/ownership.h"

/* `path` is beside `own`, which root is running already, and is no easier to change than that. */
static bool is_as_safe(const char *path, const struct stat *own)
{
    struct stat other;
    return lstat(path, &other) == 0 && other.st_uid == own->st_uid && other.st_gid == own->st_gid &&
           !(other.st_mode & ~own->st_mode & (S_IWGRP | S_IWOTH));
}

/* A build tree has it beside roused, and a relocated installation in its own libexec. */
int libexec_open(const char *name, struct error *error)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel put a pointer there */
    const char *started_as = (const char *)getauxval(AT_EXECFN);
    char *self = realpath("/proc/self/exe", NULL);
    if (!self && started_as)
        self = realpath(started_as, NULL);
    struct stat own = {0};
    char *path = NULL;
    bool trusted = false;
    if (self && stat(self, &own) == 0 && !text_starts(self, ROUSE_SBINDIR "/")) {
        path = path_beside(self, name);
        trusted = is_as_safe(path, &own);
        if (access(path, F_OK) != 0) {
            free(path);
            char *relative = xasprintf("../libexec/rouse/%s", name);
            path = path_beside(self, relative);
            free(relative);
        }
    }
    if (!path || access(path, F_OK) != 0) {
        free(path);
        path = xasprintf("%s/%s", ROUSE_LIBEXECDIR, name);
    }
    int fd = -1;
    if ((trusted || ownership_check_for(path, own.st_uid, error)) &&
        (fd = open(path, O_PATH | O_CLOEXEC)) < 0)
        error_errno(error, "%s", path);
    if (fd < 0)
        error_set(error, "cannot use %s: %s", name, error->text);
    free(path);
    free(self);
    return fd;
}

void libexec_execute(int program, char *const *argv, struct error *error)
{
    struct strlist variables = {0};
    strlist_add(&variables, "TZ=UTC0");
    /* malloc_trim() cannot reach that cache, so after a crowd each chunk in it pins a page. */
    strlist_add(&variables, "GLIBC_TUNABLES=glibc.malloc.tcache_count=0");
    for (char **variable = environ; *variable; variable++)
        if (text_starts(*variable, "LD_LIBRARY_PATH=") ||
            (BUILT_WITH_ASAN &&
             (text_starts(*variable, "ASAN_OPTIONS=") || text_starts(*variable, "UBSAN_OPTIONS="))))
            strlist_add(&variables, *variable);
    fexecve(program, argv, variables.items);
    error_errno(error, "cannot execute %s", argv[0]);
    strlist_free(&variables);
}

bool libexec_find_user(const char *user, uid_t *uid, gid_t *gid, struct error *error)
{
    struct account account;
    if (geteuid() != 0)
        return true;
    if (!account_find(&account, user ? user : "rouse", error) &&
        (user || !account_find(&account, "nobody", error)))
        return error_set(error, "the front needs a user: %s", error->text);
    *uid = account.uid;
    *gid = account.gid;
    account_free(&account);
    return true;
}
