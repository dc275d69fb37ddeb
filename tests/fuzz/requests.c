/* A caller's request, as far as the values that an action would be given. */
#include "tests/fuzz/fuzz.h"

#include "common/base/text.h"
#include "common/protocol/jobid.h"
#include "common/protocol/wire.h"
#include "listener/root/policy/params.h"
#include "listener/root/serve/request.h"

static const struct action *puppet_run(void)
{
    static const char text[] = "[action run]\nengine = puppet\n";
    static struct action action;
    struct textfile file;
    struct ini ini;
    struct error error;
    if (action.name)
        return &action;
    REQUIRE(textfile_from(&file, "roused.conf", text, strlen(text), &error) &&
            ini_read(&ini, &file, &error) && action_read(&action, &ini.sections[0], &error));
    ini_free(&ini);
    textfile_close(&file);
    return &action;
}

static void check_params(const json_t *given)
{
    struct error error;
    const char *name;
    json_t *value;
    json_t *values = params_resolve(puppet_run(), given, &error);
    json_object_foreach (values, name, value) {
        const char *text = json_string_value(value);
        REQUIRE(action_param(puppet_run(), name));
        REQUIRE(!text || (text_is_plain(text) && *text != '-' && !strpbrk(text, " /$`;")));
    }
    json_decref(values);
}

void fuzz(const char *bytes, size_t length)
{
    enum op op;
    struct jobid id;
    struct error error = {""};
    json_t *request = request_parse(bytes, length, &op, &error);
    if (!request) {
        REQUIRE(*error.text);
        return;
    }
    const char *job = wire_text(request, "job");
    const char *reason = wire_text(request, "reason");
    REQUIRE(!job || (jobid_parse(job, &id) && text_made_of(job, TEXT_ALNUM "-")));
    REQUIRE(!reason || text_is_plain(reason));
    if (op == OP_START)
        check_params(json_object_get(request, "params"));
    json_decref(request);
}
