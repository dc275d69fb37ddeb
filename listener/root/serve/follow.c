#include "listener/root/serve/follow.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "listener/root/serve/result.h"
#include "listener/root/serve/run.h"
#include "listener/root/store/lines.h"

struct follower {
    LIST_ENTRY(follower) link;
    struct client *client;
    struct jobid id;       /* empty for a release, which names no job */
    const struct job *job; /* NULL once `result` is known */
    bool wants_output;
    bool has_run;
    bool run_is_of_this_boot;
    struct runid run_id;
    off_t offset;
    char told[JOB_WAITING_SIZE + 16]; /* the state and message last sent */
    json_t *result;
};

static LIST_HEAD(, follower) followers;

static void free_follower(void *context)
{
    struct follower *follower = context;
    LIST_REMOVE(follower, link);
    json_decref(follower->result);
    free(follower);
}

static const char *state_of(const struct job *job)
{
    if (job->result)
        return "ended";
    return job->run ? "running" : "waiting";
}

static json_t *new_line(const struct follower *follower, const char *type)
{
    return json_pack("{ss ss*}", "type", type, "job",
                     follower->id.text[0] ? follower->id.text : NULL);
}

/* Whether the state is news to this follower. */
static bool add_state(struct follower *follower, json_t *line, const struct job *job)
{
    char state[sizeof follower->told];
    snprintf(state, sizeof state, "%s %s", state_of(job), job->waiting_for);
    wire_set_text(line, "state", state_of(job));
    wire_set_text(line, "message", job->waiting_for[0] ? job->waiting_for : NULL);
    bool news = strcmp(state, follower->told) != 0;
    memcpy(follower->told, state, sizeof state);
    return news;
}

static void send_accepted(struct follower *follower, const struct job *job)
{
    static const char *const asked[] = {"action",       "params", "caller", "reason",
                                        "until_stable", "due_at", NULL};
    json_t *line = new_line(follower, "accepted");
    add_state(follower, line, job);
    lines_copy(line, job->header, asked);
    if (job->place == PLACE_VOLATILE)
        json_object_set_new(line, "volatile", json_true());
    reply_send(follower->client, line);
}

/* As it stands in the record, since parsing it would cost more than all else that is done to it. */
static void send_output_line(const struct follower *follower, const struct record_reader *reader)
{
    size_t skipped = strlen(RECORD_OUTPUT_START);
    struct buffer line = {0};
    buffer_printf(&line, "{\"v\":%d,\"type\":\"output\",\"job\":\"%s\",\"next\":%lld,",
                  WIRE_VERSION, follower->id.text, (long long)reader->offset);
    buffer_add(&line, reader->line + skipped, reader->length - skipped);
    client_send(follower->client, line.data, line.length);
    buffer_free(&line);
}

static bool is_sound_output(const struct follower *follower, const struct record_reader *reader)
{
    if (!text_starts(reader->line, RECORD_OUTPUT_START))
        return false;
    if (follower->run_is_of_this_boot)
        return true;
    json_t *parsed = record_parse_line(reader); /* a power cut can leave holes */
    bool sound = parsed;
    json_decref(parsed);
    return sound;
}

/* Whether all that is on record has been sent. */
static bool send_output(struct follower *follower)
{
    bool nothing_yet = follower->job && follower->job->run && follower->job->run->silent;
    if (!follower->wants_output || !follower->has_run || nothing_yet)
        return true;
    struct record_reader reader;
    record_read_from(&reader, &follower->run_id, follower->offset);
    if (!reader.file && !reader.volatile_part && follower->result)
        json_object_set_new(follower->result, "truncated", json_true()); /* pruned */
    bool room;
    while ((room = client_has_room(follower->client)) && record_read(&reader))
        if (is_sound_output(follower, &reader))
            send_output_line(follower, &reader);
    follower->offset = reader.offset;
    record_read_done(&reader);
    return room;
}

static void pump(void *context)
{
    struct follower *follower = context;
    if (!send_output(follower) || !follower->result)
        return;
    reply_send(follower->client, json_incref(follower->result));
    client_end(follower->client);
    free_follower(follower);
}

/* Takes over the result. */
static void settle(struct follower *follower, const struct job *job, json_t *result)
{
    follower->job = NULL;
    follower->result = new_line(follower, "result");
    json_object_update(follower->result, result);
    json_object_del(follower->result, "rule");
    if (job->place == PLACE_VOLATILE)
        json_object_set_new(follower->result, "volatile", json_true());
    json_decref(result);
}

static json_t *final_result(const struct job *job)
{
    enum outcome outcome = result_outcome(job->result);
    if (wire_flag(job->header, "reboots") && job->has_run &&
        (outcome == OUTCOME_STARTED || outcome == OUTCOME_INTERRUPTED) &&
        strcmp(job->run_boot_id, store_boot_id()) != 0)
        return result_line(OUTCOME_OK, "the node has rebooted");
    return json_incref(job->result);
}

static void catch_up(struct follower *follower, const struct job *job)
{
    /* Until it has a keeper, a job may yet get another run. */
    follower->has_run = job->has_run && (job->run || job->result) && !job_is_hold(job);
    follower->run_id = job->run_id;
    follower->run_is_of_this_boot = store_is_this_boot(job->run_boot_id);
    if (job->result)
        settle(follower, job, final_result(job));
    else if (job->run && !job->cancelling && wire_flag(job->header, "reboots"))
        settle(follower, job, result_line(OUTCOME_STARTED, "the node is about to reboot"));
}

void follow_begin(struct call *call, const struct job *job, enum follow_mode mode)
{
    static const struct client_handler handler = {.on_room = pump, .on_gone = free_follower};
    struct follower *follower = xcalloc(1, sizeof *follower);
    *follower = (struct follower){.id = call->op == OP_RELEASE ? (struct jobid){""} : job->id,
                                  .job = job,
                                  .wants_output = mode == FOLLOW_SO_FAR || mode == FOLLOW_TO_END,
                                  .offset = wire_number(call->request, "from", 0)};
    follower->client = call_hand_over(call);
    LIST_INSERT_HEAD(&followers, follower, link);
    client_attach(follower->client, &handler, follower);
    if (*job->action && follower->id.text[0])
        send_accepted(follower, job);
    catch_up(follower, job);
    if (!follower->result && (mode == FOLLOW_NOT || mode == FOLLOW_SO_FAR)) {
        json_t *result = result_new(mode == FOLLOW_NOT ? OUTCOME_STARTED : OUTCOME_RUNNING);
        wire_set_text(result, "message", job->waiting_for[0] ? job->waiting_for : NULL);
        settle(follower, job, result);
    }
    pump(follower);
}

void follow_update(const struct job *job)
{
    for (struct follower *follower = LIST_FIRST(&followers), *next; follower; follower = next) {
        next = LIST_NEXT(follower, link);
        if (follower->job != job)
            continue;
        json_t *state = new_line(follower, "state");
        if (add_state(follower, state, job) && !job->result)
            reply_send(follower->client, json_incref(state));
        json_decref(state);
        catch_up(follower, job);
        pump(follower);
    }
}

void follow_answer(const struct job *job, json_t *result)
{
    for (struct follower *follower = LIST_FIRST(&followers), *next; follower; follower = next) {
        next = LIST_NEXT(follower, link);
        if (follower->job != job)
            continue;
        settle(follower, job, json_incref(result));
        pump(follower);
    }
    json_decref(result);
}

void follow_list_runs(struct strlist *ids)
{
    const struct follower *follower;
    LIST_FOREACH (follower, &followers, link)
        if (follower->has_run)
            strlist_add(ids, follower->run_id.text);
}
