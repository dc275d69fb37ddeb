/* A caller's request, as far as the values that an action would be given. */
#include "tests/fuzz/fuzz.h"

#include "common/base/text.h"
#include "common/protocol/jobid.h"
#include "common/protocol/wire.h"
#include "listener/ipc/message.h"
#include "listener/root/config/action_section.h"
#include "listener/root/policy/params.h"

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

static void check_params(const struct strmap *given)
{
    struct error error;
    struct strmap values = {0};
    bool resolved = params_resolve(puppet_run(), given, &values, &error);
    for (size_t i = 0; resolved && i < values.count; i++) {
        const char *text = values.items[i].value;
        REQUIRE(action_param(puppet_run(), values.items[i].name));
        REQUIRE(!text || (text_is_plain(text) && *text != '-' && !strpbrk(text, " /$`;")));
    }
    strmap_free(&values);
}

/* Whatever the front can parse must reach the warden unchanged, and pass its checks. */
static void check_passage(const struct request *request)
{
    struct buffer packed = {0}, encoded = {0}, before = {0}, after = {0};
    struct message message = {.type = MESSAGE_REQUEST};
    struct request arrived;
    struct error error;
    message_pack_request(&packed, request);
    message.bytes = packed.data;
    message.length = packed.length;
    message_encode(&encoded, &message);
    REQUIRE(message_decode(encoded.data, encoded.length, FROM_FRONT, &message, &(size_t){0}) ==
            DECODE_WHOLE);
    REQUIRE(message_unpack_request(&message, &arrived) && request_check(&arrived, &error));
    request_format(&before, request);
    request_format(&after, &arrived);
    REQUIRE(strcmp(before.data, after.data) == 0);
    request_free(&arrived);
    buffer_free(&packed);
    buffer_free(&encoded);
    buffer_free(&before);
    buffer_free(&after);
}

void fuzz(const char *bytes, size_t length)
{
    struct request request;
    struct error error = {""};
    if (length >= WIRE_REQUEST_MAX)
        return;
    if (!request_parse(&request, bytes, length, &error)) {
        REQUIRE(*error.text);
        return;
    }
    REQUIRE(!*request.job.text || text_made_of(request.job.text, TEXT_ALNUM "-"));
    REQUIRE(!request.reason || text_is_plain(request.reason));
    check_passage(&request);
    if (request.op == OP_START)
        check_params(&request.params);
    request_free(&request);
}
