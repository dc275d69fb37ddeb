#include "listener/root/policy/action.h"

#include <stdlib.h>
#include <string.h>

#define TAG "[A-Za-z0-9_][A-Za-z0-9_:.-]*"

const struct puppet_param puppet_params[] = {
    {"noop", "true|false", "false", VALUE_SWITCH},
    {"ignoreschedules", "true|false", "false", VALUE_SWITCH},
    {"tag", TAG "(," TAG ")*", NULL, VALUE_TAGS},
    {"skip_tag", TAG "(," TAG ")*", NULL, VALUE_TAGS},
    {ACL_ENVIRONMENT, "[A-Za-z0-9_]+", NULL, VALUE_TEXT},
    {0},
};

const struct param *action_param(const struct action *action, const char *name)
{
    for (size_t i = 0; i < action->param_count; i++)
        if (strcmp(action->params[i].name, name) == 0)
            return &action->params[i];
    return NULL;
}

bool action_lists_exit(const struct strlist *codes, int code)
{
    for (size_t i = 0; i < codes->count; i++)
        if (strtol(codes->items[i], NULL, 10) == code)
            return true;
    return false;
}
