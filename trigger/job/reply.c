#include "trigger/job/reply.h"

#include <string.h>

#include "common/protocol/wire.h"

static bool read_state(struct reply *reply, UNUSED struct error *error)
{
    const char *state = wire_text(reply->line, "state");
    reply->waiting = state && strcmp(state, "waiting") == 0;
    return true;
}

static bool read_output(struct reply *reply, struct error *error)
{
    const char *stream = wire_text(reply->line, "stream");
    if (!stream || (strcmp(stream, "stdout") != 0 && strcmp(stream, "stderr") != 0))
        return error_set(error, "output on neither stdout nor stderr");
    reply->output.stream = strcmp(stream, "stdout") == 0 ? CHANNEL_OUT : CHANNEL_ERR;
    reply->output.next = wire_number(reply->line, "next", -1);
    if (reply->output.next < 0 || !wire_get_bytes(reply->line, &reply->output.bytes))
        return error_set(error, "malformed output");
    return true;
}

/* A limit that cannot be read must not count as no limit. */
static bool read_limit(const json_t *line, const char *key, bool *has, struct share *share,
                       struct error *error)
{
    *has = json_object_get(line, key) != NULL;
    const char *text = wire_text(line, key);
    return !*has || (text && units_share(text, share, error)) ||
           error_set(error, "a malformed pace");
}

static bool read_pace(struct reply *reply, struct error *error)
{
    reply->pace.reboots = wire_flag(reply->line, "reboots");
    return read_limit(reply->line, "parallel", &reply->pace.has_parallel, &reply->pace.parallel,
                      error) &&
           read_limit(reply->line, "max_fail", &reply->pace.has_max_fail, &reply->pace.max_fail,
                      error);
}

static bool read_result(struct reply *reply, struct error *error)
{
    return wire_text(reply->line, "outcome") || error_set(error, "a result without an outcome");
}

static const struct {
    const char *name;
    bool needs_job;
    bool (*read)(struct reply *reply, struct error *error);
} types[] = {
    [REPLY_ACCEPTED] = {"accepted", true, read_state},
    [REPLY_STATE] = {"state", true, read_state},
    [REPLY_OUTPUT] = {"output", true, read_output},
    [REPLY_PACE] = {"pace", false, read_pace},
    [REPLY_CONTINUE] = {"continue", false, NULL},
    [REPLY_RESULT] = {"result", false, read_result},
};

bool reply_parse(struct reply *reply, const char *line, size_t length, const struct jobid *job,
                 struct error *error)
{
    *reply = (struct reply){.line = wire_parse(line, length, error)};
    if (!reply->line)
        return error_set(error, "a malformed reply (%s)", error->text);
    if (wire_number(reply->line, "v", 0) != WIRE_VERSION)
        return error_set(error, "a reply that is not in version %d of the protocol", WIRE_VERSION);
    const char *type = wire_text(reply->line, "type");
    if (!type)
        return error_set(error, "a reply without a type");
    for (size_t i = REPLY_OTHER + 1; i < COUNT_OF(types); i++)
        if (strcmp(type, types[i].name) == 0)
            reply->type = (enum reply_type)i;
    if (reply->type == REPLY_OTHER)
        return true;

    const char *named = wire_text(reply->line, "job");
    reply->about_job = job && named && strcmp(named, job->text) == 0;
    if (!reply->about_job && (types[reply->type].needs_job || (job && named)))
        return error_set(error, "a reply about another job");
    return !types[reply->type].read || types[reply->type].read(reply, error);
}

void reply_free(struct reply *reply)
{
    json_decref(reply->line);
    buffer_free(&reply->output.bytes);
    *reply = (struct reply){0};
}
