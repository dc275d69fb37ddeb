#include "common/protocol/name.h"

#include <string.h>

#include "common/base/text.h"

bool name_check(const char *name, struct error *error)
{
    if (text_made_of(name, TEXT_ALNUM "._-:") && strchr(TEXT_ALNUM "_", name[0]) &&
        strlen(name) <= NAME_LENGTH_MAX)
        return !strchr(".:", name[strlen(name) - 1]) ||
               error_set(error, "\"%s\" ends in punctuation, which a name cannot", name);
    return error_set(error,
                     "\"%.80s\" is not a name of up to %d letters, digits, \".\", \"_\" and \"-\"",
                     name, NAME_LENGTH_MAX);
}
