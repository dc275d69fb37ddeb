#include "listener/root/serve/request.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/protocol/jobid.h"
#include "common/protocol/wire.h"
#include "listener/root/policy/names.h"

#define NUMBER_MAX (INT64_C(1) << 53)

#define IN(op) (1U << (op))
#define EVERY (IN(OP_COUNT) - 1)
#define JOB_OPS (IN(OP_START) | IN(OP_SHOW) | IN(OP_CANCEL) | IN(OP_HOLD))

static const char *const op_names[OP_COUNT] = {
    [OP_PING] = "ping",   [OP_STATUS] = "status",   [OP_ACTIONS] = "actions", [OP_FACTS] = "facts",
    [OP_START] = "start", [OP_SHOW] = "show",       [OP_CANCEL] = "cancel",   [OP_HOLD] = "hold",
    [OP_CRL] = "crl",     [OP_RELEASE] = "release",
};

enum shape {
    FLAG,
    NUMBER,
    TEXT,
    LIST,
    MAP
};

struct member {
    const char *name;
    unsigned allowed_in;
    unsigned required_in;
    enum shape shape;
    int64_t least;
    int64_t most; /* of a number; or how many items */
    bool (*check)(const char *text, struct error *error);
};

static bool check_job(const char *text, struct error *error)
{
    struct jobid id;
    return jobid_parse(text, &id) ||
           error_set(error, "\"%.60s\" is not a job id like 20260301-140509-9f3a6c1d2e4b", text);
}

static bool check_line(const char *text, struct error *error)
{
    return (strlen(text) <= WIRE_REASON_MAX && text_is_plain(text)) ||
           error_set(error, "must be one line of up to %d bytes", WIRE_REASON_MAX);
}

static bool check_condition(const char *text, struct error *error)
{
    size_t length = strcspn(text, "!=");
    if (!text_starts(text + length, "=") && !text_starts(text + length, "!="))
        return error_set(error, "\"%.60s\" is neither fact=value nor fact!=value", text);
    char *fact = xstrndup(text, length);
    bool ok = name_check(fact, error) && check_line(text, error);
    free(fact);
    return ok;
}

static const struct member members[] = {
    {"v", EVERY, EVERY, NUMBER, .least = WIRE_VERSION, .most = WIRE_VERSION},
    {"op", EVERY, EVERY, .shape = TEXT},
    {"reason", EVERY, IN(OP_HOLD), TEXT, .check = check_line},
    {"where", EVERY & ~(IN(OP_SHOW) | IN(OP_CANCEL)), 0, LIST, .most = 16,
     .check = check_condition},
    {"dry_run", IN(OP_START) | IN(OP_HOLD) | IN(OP_RELEASE) | IN(OP_CRL), 0, .shape = FLAG},
    {"job", JOB_OPS, JOB_OPS & ~IN(OP_START), TEXT, .check = check_job},
    {"wait", JOB_OPS, 0, .shape = FLAG},
    {"action", IN(OP_START), IN(OP_START), TEXT, .check = name_check},
    {"params", IN(OP_START), 0, MAP, .most = 64},
    {"delay_ms", IN(OP_START), 0, NUMBER, .most = REQUEST_SPAN_MAX_MS},
    {"splay_ms", IN(OP_START), 0, NUMBER, .most = REQUEST_SPAN_MAX_MS},
    {"until_stable", IN(OP_START), 0, NUMBER, .least = 1, .most = 100},
    {"hold", IN(OP_START), 0, TEXT, .check = check_job},
    {"ask_pace", IN(OP_START), 0, .shape = FLAG},
    {"resent_after_ms", IN(OP_START), 0, NUMBER, .most = NUMBER_MAX},
    {"from", IN(OP_START) | IN(OP_SHOW), 0, NUMBER, .most = NUMBER_MAX},
    {"settle", IN(OP_SHOW), 0, .shape = FLAG},
    {"for_ms", IN(OP_HOLD), IN(OP_HOLD), NUMBER, .least = 1, .most = REQUEST_SPAN_MAX_MS},
    {"renew", IN(OP_HOLD), 0, .shape = FLAG},
    {"holds", IN(OP_RELEASE), 0, LIST, .most = 64, .check = check_job},
    {"force", IN(OP_RELEASE), 0, .shape = FLAG},
    {"size", IN(OP_CRL), IN(OP_CRL), NUMBER, .least = 1, .most = WIRE_CRL_MAX},
    {"names", IN(OP_FACTS), 0, LIST, .most = 256, .check = name_check},
};

static bool check_text(const struct member *member, const json_t *value, struct error *error)
{
    if (!json_is_string(value))
        return error_set(error, "expected a string");
    return !member->check || member->check(json_string_value(value), error);
}

static bool check_items(const struct member *member, json_t *value, struct error *error)
{
    bool is_list = member->shape == LIST;
    if (is_list ? !json_is_array(value) : !json_is_object(value))
        return error_set(error, "expected %s of strings", is_list ? "a list" : "an object");
    if (json_array_size(value) + json_object_size(value) > (size_t)member->most)
        return error_set(error, "more than %" PRId64 " items", member->most);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!check_text(member, json_array_get(value, i), error))
            return false;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        if (!check_text(member, json_object_iter_value(at), error))
            return false;
    return true;
}

static bool check_value(const struct member *member, json_t *value, struct error *error)
{
    switch (member->shape) {
    case FLAG:
        return json_is_boolean(value) || error_set(error, "expected true or false");
    case NUMBER:
        return (json_is_integer(value) && json_integer_value(value) >= member->least &&
                json_integer_value(value) <= member->most) ||
               error_set(error, "expected a whole number from %" PRId64 " to %" PRId64,
                         member->least, member->most);
    case TEXT:
        return check_text(member, value, error);
    default:
        return check_items(member, value, error);
    }
}

static const struct member *find_member(const char *name, enum op op)
{
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if ((members[i].allowed_in & IN(op)) && strcmp(members[i].name, name) == 0)
            return &members[i];
    return NULL;
}

static bool check_members(json_t *request, enum op op, struct error *error)
{
    const char *name;
    json_t *value;
    json_object_foreach (request, name, value) {
        const struct member *member = find_member(name, op);
        if (!member)
            return error_set(error, "this listener does not know \"%.60s\" in a %s request", name,
                             op_names[op]);
        if (!check_value(member, value, error))
            return error_set(error, "%s: %s", name, error->text);
    }
    for (size_t i = 0; i < COUNT_OF(members); i++)
        if ((members[i].required_in & IN(op)) && !json_object_get(request, members[i].name))
            return error_set(error, "a %s request needs \"%s\"", op_names[op], members[i].name);
    return true;
}

static bool find_op(const json_t *request, enum op *op, struct error *error)
{
    if (wire_number(request, "v", 0) != WIRE_VERSION)
        return error_set(error, "this listener speaks protocol version %d; send \"v\":%d",
                         WIRE_VERSION, WIRE_VERSION);
    const char *name = wire_text(request, "op");
    for (int i = 0; name && i < OP_COUNT; i++) {
        *op = (enum op)i;
        if (strcmp(name, op_names[i]) == 0)
            return true;
    }
    return error_set(error, "this listener does not know the op \"%.60s\"", name ? name : "");
}

json_t *request_parse(const char *line, size_t length, enum op *op, struct error *error)
{
    json_t *request = wire_parse(line, length, error);
    if (request && find_op(request, op, error) && check_members(request, *op, error))
        return request;
    json_decref(request);
    return NULL;
}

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

bool request_waits(const json_t *request, bool otherwise)
{
    return json_object_get(request, "wait") ? wire_flag(request, "wait") : otherwise;
}
