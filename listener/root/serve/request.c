#include "listener/root/serve/request.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/protocol/jobid.h"
#include "common/protocol/wire.h"
#include "listener/root/policy/names.h"

json_t *request_params_from(char **words, int count, struct error *error)
{
    json_t *params = json_object();
    for (int i = 0; params && i < count; i++) {
        const char *equals = strchr(words[i], '=');
        char *name = xstrndup(words[i], equals ? (size_t)(equals - words[i]) : 0);
        if (!equals || json_object_get(params, name) ||
            json_object_set_new(params, name, json_string(equals + 1)) != 0) {
            error_set(error, "\"%s\" is not name=value in UTF-8, or repeats a name", words[i]);
            json_decref(params);
            params = NULL;
        }
        free(name);
    }
    return params;
}

bool call_waits(const json_t *request, bool otherwise)
{
    return json_object_get(request, "wait") ? wire_flag(request, "wait") : otherwise;
}
