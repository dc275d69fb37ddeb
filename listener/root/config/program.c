#include "listener/root/config/program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "listener/root/config/ownership.h"
#include "listener/root/policy/command.h"

char *program_locate(const char *program, struct error *error)
{
    if (strchr(program, '/')) {
        if (access(program, X_OK) == 0)
            return xstrdup(program);
        error_errno(error, "cannot run %s", program);
        return NULL;
    }
    for (const char *at = ACTION_PATH; *at; at += *at == ':') {
        int length = (int)strcspn(at, ":");
        char *path = xasprintf("%.*s/%s", length, at, program);
        if (access(path, X_OK) == 0)
            return path;
        free(path);
        at += length;
    }
    error_set(error, "cannot run %s: it is not in " ACTION_PATH, program);
    return NULL;
}

bool program_is_trusted(const char *path, const struct strlist *words, const char *directory,
                        uid_t runs_as, struct error *error)
{
    if (!ownership_check_for(path, runs_as, error))
        return false;
    const char *script = command_script(path, words);
    if (!script)
        return true;
    if (script[0] == '/')
        return ownership_check_for(script, runs_as, error);
    /* A bare word that names no file may be something else, such as the user in "su bob". */
    char *whole = xasprintf("%s/%s", directory ? directory : "", script);
    bool ok = ownership_check_for(whole, runs_as, error) || errno == ENOENT;
    free(whole);
    return ok;
}
