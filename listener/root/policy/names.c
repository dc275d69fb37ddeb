#include "listener/root/policy/names.h"

#include <string.h>

#include "common/base/text.h"

#define ADDED_PERMISSIONS PERMISSION_DISABLE, PERMISSION_AUDIT, PERMISSION_DIFF, PERMISSION_ENFORCE

const char *const built_in_actions[] = {PERMISSION_FACTS, PERMISSION_HOLD,   PERMISSION_RELEASE_ANY,
                                        PERMISSION_CRL,   ADDED_PERMISSIONS, NULL};

bool name_check_param(const char *name, struct error *error)
{
    if (text_made_of(name, TEXT_LOWER TEXT_DIGITS "_-") && strchr(TEXT_LOWER, name[0]) &&
        strlen(name) <= NAME_LENGTH_MAX)
        return true;
    return error_set(error,
                     "\"%.80s\" is not a parameter name: a letter, then letters, digits, \"_\" "
                     "and \"-\"",
                     name);
}

bool name_only_looks(const char *action)
{
    return strcmp(action, "ping") == 0 || strcmp(action, "status") == 0 ||
           strcmp(action, "actions") == 0;
}

static bool is_among(const char *action, const char *const *names)
{
    while (*names && strcmp(*names, action) != 0)
        names++;
    return *names;
}

bool name_is_built_in(const char *action)
{
    return is_among(action, built_in_actions);
}

bool name_is_added_permission(const char *action)
{
    return is_among(action, (const char *const[]){ADDED_PERMISSIONS, NULL});
}
