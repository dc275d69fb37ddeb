#include "common/protocol/reply.h"

#include <string.h>

#include "common/base/units.h"
#include "common/protocol/raw.h"
#include "common/protocol/wire.h"

const char *const output_stream_names[OUTPUT_STREAM_COUNT + 1] = {"stdout", "stderr"};

static const char *const type_names[] = {"",     "accepted", "state",  "output", "events",
                                         "pace", "continue", "result", "log",    NULL};
static const char *const progress_names[] = {"", "waiting", "running", "ended", NULL};

#define MEMBER(name) #name, FIELD(struct reply, name)
#define ACCEPTED VARIANT(REPLY_ACCEPTED)
#define STATE VARIANT(REPLY_STATE)
#define OUTPUT VARIANT(REPLY_OUTPUT)
#define EVENTS VARIANT(REPLY_EVENTS)
#define PACE VARIANT(REPLY_PACE)

/* Its variants are VARIANT(type). */
static const struct field reply_fields[] = {
    {MEMBER(type), FIELD_CHOICE, .names = type_names},
    {MEMBER(job), FIELD_CHARS, .only = ~VARIANT(REPLY_LOG)},
    {MEMBER(state), FIELD_CHOICE, ACCEPTED | STATE, .names = progress_names},
    {MEMBER(message), FIELD_TEXT, .only = ACCEPTED | STATE},
    {MEMBER(action), FIELD_TEXT, .only = ACCEPTED},
    {MEMBER(params), FIELD_MAP, ACCEPTED, .required = ACCEPTED},
    {MEMBER(caller), FIELD_TEXT, .only = ACCEPTED},
    {MEMBER(reason), FIELD_TEXT, .only = ACCEPTED},
    {MEMBER(until_stable), FIELD_NUMBER, .only = ACCEPTED},
    {MEMBER(diff), FIELD_FLAG, .only = ACCEPTED},
    {MEMBER(enforce), FIELD_FLAG, .only = ACCEPTED},
    {MEMBER(due_at), FIELD_NUMBER, .only = ACCEPTED},
    {"volatile", FIELD(struct reply, is_volatile), FIELD_FLAG, .only = ACCEPTED},
    {MEMBER(boot_id), FIELD_TEXT, .only = ACCEPTED},
    {MEMBER(pace), FIELD_MAP, .only = ACCEPTED},
    {MEMBER(where), FIELD_LIST, .only = ACCEPTED},
    {MEMBER(retry_of), FIELD_LIST, .only = ACCEPTED},
    {MEMBER(gates), FIELD_CHOICE, ACCEPTED, .names = gates_outcome_names},
    {MEMBER(stream), FIELD_CHOICE, OUTPUT, .names = output_stream_names},
    {MEMBER(next), FIELD_MAYBE_NUMBER, .only = OUTPUT | EVENTS},
    {MEMBER(parallel), FIELD_TEXT, .only = PACE},
    {MEMBER(max_fail), FIELD_TEXT, .only = PACE},
    {MEMBER(reboots), FIELD_FLAG, .only = PACE},
    {MEMBER(entry), FIELD_INLINE, VARIANT(REPLY_LOG), .fields = log_entry_fields},
    {0},
};

/* What follows the JSON of a raw output line. */
struct tail {
    const char *text; /* NULL if there is none */
    size_t length;
};

static bool read_output(struct reply *reply, const json_t *object, struct tail tail,
                        struct error *error)
{
    const char *stream = wire_text(object, "stream");
    if (!stream || strcmp(stream, output_stream_names[reply->stream]) != 0)
        return error_set(error, "output on neither stdout nor stderr");
    bool has_bytes = tail.text ? raw_decode(&reply->bytes, tail.text, tail.length)
                               : wire_get_bytes(object, &reply->bytes);
    return (reply->next.known && reply->next.value >= 0 && has_bytes) ||
           error_set(error, "malformed output");
}

/* A limit that cannot be read must not count as no limit. */
static bool check_limit(const json_t *object, const char *name, struct error *error)
{
    const char *text = wire_text(object, name);
    return !json_object_get(object, name) ||
           (text && units_share(text, &(struct share){0}, error)) ||
           error_set(error, "a malformed pace");
}

static bool read_object(struct reply *reply, const json_t *object, struct tail tail,
                        struct error *error)
{
    if (wire_number(object, "v", 0) != WIRE_VERSION)
        return error_set(error, "a reply that is not in version %d of the protocol", WIRE_VERSION);
    if (!wire_text(object, "type"))
        return error_set(error, "a reply without a type");
    schema_read(reply_fields, VARIANT(REPLY_OTHER), object, reply); /* the type and the job */
    if (reply->type == REPLY_OTHER)
        return true;
    if (tail.text && reply->type != REPLY_OUTPUT)
        return error_set(error, "a malformed reply (bytes after its JSON)");
    if (wire_text(object, "job") && !reply->job.text[0])
        return error_set(error, "a reply about another job");
    schema_read(reply_fields, VARIANT(reply->type), object, reply);
    switch (reply->type) {
    case REPLY_OUTPUT:
        return read_output(reply, object, tail, error);
    case REPLY_EVENTS:
        reply->has_strays = !events_pack_json(&reply->bytes, json_object_get(object, "events"));
        return (reply->next.known && reply->next.value >= 0) ||
               error_set(error, "malformed events");
    case REPLY_PACE:
        return check_limit(object, "parallel", error) && check_limit(object, "max_fail", error);
    case REPLY_LOG:
        reply->job = (struct jobid){0}; /* that is the entry's */
        return (log_time_parse(reply->entry.time) && reply->entry.caller && reply->entry.op) ||
               error_set(error, "a malformed log entry");
    case REPLY_RESULT:
        reply->result = result_read(object);
        return wire_text(object, "outcome") || error_set(error, "a result without an outcome");
    default:
        return true;
    }
}

bool reply_parse(struct reply *reply, const char *line, size_t length, struct error *error)
{
    *reply = (struct reply){0};
    const char *mark = raw_find(line, length);
    size_t json_length = mark ? (size_t)(mark - line) : length;
    struct tail tail = {mark ? mark + 1 : NULL, length - json_length - 1};
    json_t *object = wire_parse(line, json_length, error);
    bool ok = object ? read_object(reply, object, tail, error)
                     : error_set(error, "a malformed reply (%s)", error->text);
    json_decref(object);
    return ok;
}

void reply_format(struct buffer *out, const struct reply *reply, enum op op)
{
    json_t *object = json_pack("{si}", "v", WIRE_VERSION);
    schema_write(reply_fields, VARIANT(reply->type), reply, object);
    if (reply->type == REPLY_RESULT)
        schema_write(result_fields, VARIANT(op), &reply->result, object);
    wire_format(out, object);
    json_decref(object);
}

void reply_free(struct reply *reply)
{
    schema_free(reply_fields, reply);
    buffer_free(&reply->bytes);
    result_free(&reply->result);
    *reply = (struct reply){0};
}
