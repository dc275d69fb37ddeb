#include "common/protocol/request.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/protocol/condition.h"
#include "common/protocol/name.h"
#include "common/protocol/wire.h"

const char *const op_names[OP_COUNT + 1] = {
    [OP_PING] = "ping",       [OP_STATUS] = "status",   [OP_ACTIONS] = "actions",
    [OP_FACTS] = "facts",     [OP_START] = "start",     [OP_SHOW] = "show",
    [OP_CANCEL] = "cancel",   [OP_HOLD] = "hold",       [OP_CRL] = "crl",
    [OP_RELEASE] = "release", [OP_DISABLE] = "disable", [OP_ENABLE] = "enable",
    [OP_LOG] = "log",
};

enum op op_find(const char *name)
{
    for (int op = 0; name && op < OP_COUNT; op++)
        if (strcmp(name, op_names[op]) == 0)
            return (enum op)op;
    return OP_COUNT;
}

bool op_makes_job(enum op op)
{
    return op == OP_START || op == OP_HOLD || op == OP_DISABLE;
}

const char *const gates_outcome_names[] = {"", "passed", "failed", NULL};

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

bool request_check_condition(const char *text, struct error *error)
{
    struct condition condition;
    if (!condition_parse(text, &condition, error))
        return false;
    char *fact = xstrndup(text, condition.fact_length);
    bool ok = name_check(fact, error) && check_line(text, error);
    free(fact);
    return ok;
}

static bool check_gates(const char *text, struct error *error)
{
    return strcmp(text, gates_outcome_names[GATES_PASSED]) == 0 ||
           strcmp(text, gates_outcome_names[GATES_FAILED]) == 0 ||
           error_set(error, "expected \"passed\" or \"failed\"");
}

#define MEMBER(name) #name, FIELD(struct request, name)
#define START VARIANT(OP_START)
#define SHOW VARIANT(OP_SHOW)
#define CANCEL VARIANT(OP_CANCEL)
#define HOLD VARIANT(OP_HOLD)
#define RELEASE VARIANT(OP_RELEASE)
#define CRL VARIANT(OP_CRL)
#define DISABLE VARIANT(OP_DISABLE)
#define ENABLE VARIANT(OP_ENABLE)
#define LOG VARIANT(OP_LOG)

const struct field request_fields[] = {
    {MEMBER(op), FIELD_CHOICE, .required = VARIANT_ALL, .names = op_names},
    {MEMBER(reason), FIELD_TEXT, .required = HOLD | DISABLE, .check = check_line},
    {MEMBER(where), FIELD_LIST, ~(SHOW | CANCEL), .most = REQUEST_CONDITIONS_MAX,
     .check = request_check_condition},
    {MEMBER(dry_run), FIELD_FLAG, .only = START | HOLD | RELEASE | CRL | DISABLE | ENABLE},
    {MEMBER(job), FIELD_CHARS, START | SHOW | CANCEL | HOLD | DISABLE,
     .required = SHOW | CANCEL | HOLD | DISABLE, .check = check_job},
    {MEMBER(wait), FIELD_MAYBE_FLAG, .only = START | SHOW | CANCEL | HOLD | DISABLE},
    {MEMBER(raw), FIELD_FLAG, .only = START | SHOW},
    {MEMBER(from), FIELD_NUMBER, START | SHOW, .most = WIRE_NUMBER_MAX},
    {MEMBER(action), FIELD_TEXT, START | LOG, .required = START, .check = name_check},
    {MEMBER(params), FIELD_MAP, START, .most = 64},
    {MEMBER(delay_ms), FIELD_NUMBER, START, .most = REQUEST_SPAN_MAX_MS},
    {MEMBER(splay_ms), FIELD_NUMBER, START, .most = REQUEST_SPAN_MAX_MS},
    {MEMBER(until_stable), FIELD_NUMBER, START, .least = 1, .most = REQUEST_PASSES_MAX},
    {MEMBER(diff), FIELD_FLAG, .only = START},
    {MEMBER(enforce), FIELD_FLAG, .only = START},
    {MEMBER(hold), FIELD_CHARS, START, .check = check_job},
    {MEMBER(ask_pace), FIELD_FLAG, .only = START},
    {MEMBER(resent_after_ms), FIELD_MAYBE_NUMBER, START, .most = WIRE_NUMBER_MAX},
    {MEMBER(pace), FIELD_MAP, START, .most = REQUEST_PACE_MAX, .check = check_line},
    {MEMBER(retry_of), FIELD_LIST, START, .most = REQUEST_RETRIES_MAX, .check = check_job},
    {MEMBER(gates), FIELD_CHOICE, SHOW, .check = check_gates, .names = gates_outcome_names},
    {MEMBER(settle), FIELD_FLAG, .only = SHOW},
    {MEMBER(for_ms), FIELD_NUMBER, HOLD, .required = HOLD, .least = 1, .most = REQUEST_SPAN_MAX_MS},
    {MEMBER(renew), FIELD_FLAG, .only = HOLD},
    {MEMBER(holds), FIELD_LIST, RELEASE, .most = REQUEST_HOLDS_MAX, .check = check_job},
    {MEMBER(force), FIELD_FLAG, .only = RELEASE},
    {MEMBER(size), FIELD_NUMBER, CRL, .required = CRL, .least = 1, .most = WIRE_CRL_MAX},
    {MEMBER(names), FIELD_LIST, VARIANT(OP_FACTS), .most = 256, .check = name_check},
    {MEMBER(expires_after_ms), FIELD_NUMBER, DISABLE, .least = 1, .most = REQUEST_DISABLE_MAX_MS},
    {MEMBER(since_ms), FIELD_NUMBER, LOG, .least = 1, .most = WIRE_NUMBER_MAX},
    {MEMBER(by), FIELD_TEXT, LOG | VARIANT(OP_STATUS), .check = check_line},
    {0},
};

struct description {
    char text[32];
};

static struct description describe(enum op op)
{
    struct description description;
    snprintf(description.text, sizeof description.text, "a %s request", op_names[op]);
    return description;
}

static bool read_object(struct request *request, json_t *object, struct error *error)
{
    if (wire_number(object, "v", 0) != WIRE_VERSION)
        return error_set(error, "this listener speaks protocol version %d; send \"v\":%d",
                         WIRE_VERSION, WIRE_VERSION);
    json_object_del(object, "v");
    const char *name = wire_text(object, "op");
    enum op op = op_find(name);
    if (op != OP_COUNT)
        return schema_read_strictly(request_fields, VARIANT(op), object, request, describe(op).text,
                                    error);
    return error_set(error, "this listener does not know the op \"%.60s\"", name ? name : "");
}

bool request_parse(struct request *request, const char *line, size_t length, struct error *error)
{
    *request = (struct request){0};
    json_t *object = wire_parse(line, length, error);
    bool ok = object && read_object(request, object, error);
    json_decref(object);
    return ok;
}

bool request_check(const struct request *request, struct error *error)
{
    if ((unsigned)request->op >= OP_COUNT)
        return error_set(error, "this listener does not know that op");
    return schema_check(request_fields, VARIANT(request->op), request, describe(request->op).text,
                        error);
}

void request_format(struct buffer *out, const struct request *request)
{
    json_t *object = json_pack("{si}", "v", WIRE_VERSION);
    schema_write(request_fields, VARIANT(request->op), request, object);
    wire_format(out, object);
    json_decref(object);
}

struct request request_copy(const struct request *request)
{
    struct request copy = *request;
    schema_unshare(request_fields, &copy);
    return copy;
}

void request_free(struct request *request)
{
    schema_free(request_fields, request);
    *request = (struct request){0};
}

bool pace_has_final_gate(const struct strmap *pace)
{
    return strmap_has(pace, PACE_CHECK) || strmap_has(pace, PACE_AFTER);
}

bool request_waits(const struct request *request)
{
    return request->wait == MAYBE_UNSAID ? request->op != OP_SHOW : request->wait == MAYBE_TRUE;
}
