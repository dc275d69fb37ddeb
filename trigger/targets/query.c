#include "trigger/targets/query.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "trigger/targets/program.h"
#include "trigger/targets/variables.h"

/* The answer repeats the query. A wrapper that drops its arguments would print every host. */
static bool read_answer(struct inventory *inventory, const char *program, const char *pql,
                        const struct buffer *output, struct ids *hosts, struct error *error)
{
    json_t *answer = json_loadb(buffer_text(output), output->length, 0, NULL);
    const char *repeated = json_string_value(json_object_get(answer, "query"));
    const json_t *names = json_object_get(answer, "certnames");
    bool ok =
        (repeated && strcmp(repeated, pql) == 0 && json_is_array(names)) ||
        error_set(error, "%s did not answer the query; a wrapper must pass on \"$@\"", program);
    for (size_t i = 0; ok && i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        ok = variables_add_certname(inventory, name ? name : "", program, hosts, error) ||
             error_set(error, "%s: %s", program, error->text);
    }
    json_decref(answer);
    return ok;
}

bool query_hosts(struct inventory *inventory, const char *program, const char *pql,
                 int64_t timeout_ms, struct ids *hosts, struct error *error)
{
    if (access(program, X_OK) != 0)
        return error_errno(error, "--query needs %s, or another query_program under [trigger]",
                           program);
    struct buffer output = {0};
    const char *arguments[] = {program, "--query", pql, NULL};
    bool ok = (program_run(arguments, timeout_ms, &output, error) ||
               error_set(error, "--query: %s", error->text)) &&
              read_answer(inventory, program, pql, &output, hosts, error);
    buffer_free(&output);
    return ok;
}
