#include "listener/root/policy/names.h"

#include <string.h>

#include "common/base/text.h"

const char *const built_in_actions[] = {PERMISSION_FACTS, PERMISSION_HOLD, PERMISSION_RELEASE_ANY,
                                        PERMISSION_CRL, NULL};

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

bool name_is_built_in(const char *action)
{
    for (const char *const *name = built_in_actions; *name; name++)
        if (strcmp(*name, action) == 0)
            return true;
    return false;
}
