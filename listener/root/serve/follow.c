#include "listener/root/serve/follow.h"

#include <stdlib.h>
#include <string.h>

#include "common/protocol/raw.h"
#include "common/protocol/wire.h"
#include "listener/ipc/limits.h"
#include "listener/root/jobs/hold.h"
#include "listener/root/keeper/supervisor.h"

#define READ_RETRY_MS 100
/* After this many, the result is sent without the rest of the output. */
#define FAILED_READS_MAX 15

/* A place in a run's output. */
struct cursor {
    struct jobid job;
    struct runid run;
    bool is_of_this_boot;
    off_t offset;
    bool takes_raw;
};

struct follower {
    LIST_ENTRY(follower) link;
    struct followers *all;
    struct client *client;
    enum op op;
    struct jobid id; /* that its replies name; empty if they are not about a job */
    enum follow_mode mode;
    const struct job *job; /* NULL once `result` is known */
    struct result result;
    enum progress told; /* the state and message last sent */
    char told_waiting_for[JOB_WAITING_SIZE];

    struct cursor cursor;
    bool has_unread;
    struct reading *reading;
    int failed_reads;
    struct buffer last_lines; /* of output, which leave with the result */
};

struct followers {
    LIST_HEAD(, follower) list;
    const struct queue *queue;
    const struct places *places;
    struct worker *reader;
    struct event *retry;
};

struct portion {
    struct buffer lines;
    off_t next_offset;
    int status; /* as in struct run_reader */
    bool is_last;
};

struct reading {
    struct task task;
    struct follower *follower; /* NULL once its client has gone */
    const struct places *places;
    struct cursor cursor;
    struct portion portion;
};

void reply_send(struct client *client, struct reply reply, enum op op)
{
    char *boot_id = xstrdup(clock_boot_id());
    reply.boot_id = boot_id;
    reply.result.boot_id = reply.result.outcome == OUTCOME_DENIED ? NULL : boot_id;
    struct buffer line = {0};
    reply_format(&line, &reply, op);
    client_send(client, line.data, line.length);
    buffer_free(&line);
    free(boot_id);
}

static bool is_sound_output(const struct cursor *cursor, const struct run_reader *reader)
{
    if (!run_file_is_output(reader->line))
        return false;
    if (cursor->is_of_this_boot)
        return true;
    /* A power cut can leave holes. */
    if (raw_find(reader->line, reader->length))
        return !memchr(reader->line, '\0', reader->length);
    struct error ignored;
    json_t *parsed = wire_parse(reader->line, reader->length - 1, &ignored);
    bool sound = parsed;
    json_decref(parsed);
    return sound;
}

/* Adds the rest of a line, for a caller who wants it all in JSON. */
static void add_as_json(struct buffer *out, const char *rest, const char *mark, const char *end)
{
    struct buffer bytes = {0};
    raw_decode(&bytes, mark + 1, (size_t)(end - mark) - strlen("\t\n"));
    json_t *member = json_object();
    wire_set_bytes(member, buffer_text(&bytes), bytes.length);
    buffer_add(out, rest, (size_t)(mark - rest) - strlen("}"));
    size_t brace_at = out->length;
    wire_format(out, member);
    out->data[brace_at] = ',';
    json_decref(member);
    buffer_free(&bytes);
}

/*
 * Lines go out as the record has them: parsing would cost more than all else that is done. Closes
 * the reader.
 */
static struct portion take_portion(struct run_reader *reader, const struct cursor *cursor)
{
    struct portion portion = {0};
    while (portion.lines.length < CLIENT_WINDOW && !(portion.is_last = !run_reader_next(reader))) {
        if (!is_sound_output(cursor, reader))
            continue;
        const char *line = reader->line;
        size_t skipped = strcspn(line, ",") + 1; /* the brace and the type */
        buffer_printf(&portion.lines, "{\"v\":%d,%.*s\"job\":\"%s\",\"next\":%lld,", WIRE_VERSION,
                      (int)skipped - 1, line + 1, cursor->job.text, (long long)reader->offset);
        const char *mark = cursor->takes_raw ? NULL : raw_find(line, reader->length);
        if (mark)
            add_as_json(&portion.lines, line + skipped, mark, line + reader->length);
        else
            buffer_add(&portion.lines, line + skipped, reader->length - skipped);
    }
    portion.next_offset = reader->offset;
    portion.status = reader->status;
    run_reader_close(reader);
    return portion;
}

static struct portion read_portion(const struct places *places, const struct cursor *cursor,
                                   bool memory_only)
{
    struct run_reader reader;
    run_reader_open(&reader, places, &cursor->run, cursor->offset, memory_only);
    return take_portion(&reader, cursor);
}

static void free_follower(void *context)
{
    struct follower *follower = context;
    if (follower->reading)
        follower->reading->follower = NULL;
    LIST_REMOVE(follower, link);
    result_free(&follower->result);
    buffer_free(&follower->last_lines);
    free(follower);
}

static void pump(void *context);

static void send_portion(struct follower *follower, const struct portion *portion)
{
    if (portion->lines.length)
        client_send(follower->client, portion->lines.data, portion->lines.length);
    follower->cursor.offset = portion->next_offset;
    follower->failed_reads = portion->status == READER_FAILED ? follower->failed_reads + 1 : 0;
    if (!follower->job &&
        (portion->status == READER_MISSING || follower->failed_reads > FAILED_READS_MAX)) {
        follower->result.truncated = true;
        follower->has_unread = false;
    } else if (follower->failed_reads) {
        struct timeval pause = clock_timeval(READ_RETRY_MS);
        follower->has_unread = true;
        if (!evtimer_pending(follower->all->retry, NULL))
            evtimer_add(follower->all->retry, &pause);
        return;
    } else if (!portion->is_last) {
        follower->has_unread = true;
    }
    pump(follower);
}

static void run_reading(struct task *task)
{
    struct reading *reading = (struct reading *)task;
    reading->portion = read_portion(reading->places, &reading->cursor, false);
}

static void finish_reading(struct task *task, enum task_end end)
{
    struct reading *reading = (struct reading *)task;
    if (!reading->follower)
        return;
    reading->follower->reading = NULL;
    if (end == TASK_DONE) {
        send_portion(reading->follower, &reading->portion);
        return;
    }
    struct portion portion = read_portion(reading->places, &reading->cursor, true);
    send_portion(reading->follower, &portion);
    buffer_free(&portion.lines);
}

static void free_reading(struct task *task)
{
    buffer_free(&((struct reading *)task)->portion.lines);
    free(task);
}

/* Sends the next thing, if there is one. May free the follower. */
static void pump(void *context)
{
    struct follower *follower = context;
    bool wants_output = follower->mode == FOLLOW_SO_FAR || follower->mode == FOLLOW_TO_END;
    if (follower->reading)
        return;
    if (wants_output && follower->has_unread && follower->cursor.run.text[0]) {
        if (!client_has_room(follower->client))
            return;
        follower->has_unread = false;
        follower->reading = xcalloc(1, sizeof *follower->reading);
        *follower->reading =
            (struct reading){{run_reading, finish_reading, .release = free_reading},
                             follower,
                             follower->all->places,
                             .cursor = follower->cursor};
        worker_add(follower->all->reader, &follower->reading->task);
    } else if (!follower->job) {
        client_send(follower->client, buffer_text(&follower->last_lines),
                    follower->last_lines.length);
        reply_send(follower->client, (struct reply){REPLY_RESULT, .result = follower->result},
                   follower->op);
        client_end(follower->client);
        free_follower(follower);
    }
}

/* Takes over the result. A job that was never accepted does not exist. */
static void set_result(struct follower *follower, struct result result)
{
    const struct job *job = follower->job;
    follower->job = NULL;
    follower->result = result;
    follower->result.is_volatile = result.is_volatile || job->file.is_volatile;
    if (job->accepted)
        follower->result.job = follower->id;
}

static struct result final_result(const struct job *job)
{
    enum outcome outcome = job->result.outcome;
    if (job->reboots && job->run_before_reboot &&
        (outcome == OUTCOME_STARTED || outcome == OUTCOME_INTERRUPTED))
        return result_saying(OUTCOME_OK, "the node has rebooted");
    return result_copy(&job->result);
}

static void tell_state(struct follower *follower, const struct job *job)
{
    enum progress state = job->state >= JOB_RUNNING ? PROGRESS_RUNNING : PROGRESS_WAITING;
    if (job->state == JOB_ENDED)
        state = PROGRESS_ENDED;
    bool is_news =
        state != follower->told || strcmp(job->waiting_for, follower->told_waiting_for) != 0;
    if (!is_news || (follower->told && state == PROGRESS_ENDED) || !job->accepted ||
        job->kind == JOB_TOMBSTONE || !follower->id.text[0])
        return;
    memcpy(follower->told_waiting_for, job->waiting_for, sizeof job->waiting_for);
    struct caller caller = job->caller;
    reply_send(follower->client,
               (struct reply){.type = follower->told ? REPLY_STATE : REPLY_ACCEPTED,
                              .job = follower->id,
                              .state = state,
                              .message = job->waiting_for[0] ? follower->told_waiting_for : NULL,
                              .action = job->action,
                              .params = job->params,
                              .caller = caller.name,
                              .reason = job->reason,
                              .until_stable = job->until_stable,
                              .diff = job->diff,
                              .enforce = job->enforce,
                              .due_at = job->due.at,
                              .pace = job->pace,
                              .where = job->where,
                              .retry_of = job->retry_of,
                              .gates = job->gates,
                              .is_volatile = job->file.is_volatile},
               follower->op);
    follower->told = state;
}

/* Nothing is said before it is on record, nor about a start that is only a moment away. */
static bool is_in_flux(const struct job *job)
{
    return job->writes_pending || job->state == JOB_NEW || job->state == JOB_ENDING ||
           (job->state == JOB_STARTING && !job->waiting_for[0]);
}

static void update(struct follower *follower)
{
    const struct job *job = follower->job;
    if (is_in_flux(job))
        return;
    tell_state(follower, job);
    /* Until it has a keeper, a job may yet get another run. */
    if (job->kind == JOB_ACTION && job->state >= JOB_RUNNING) {
        struct cursor *cursor = &follower->cursor;
        if (cursor->run.text[0] && strcmp(cursor->run.text, job->run_id.text) != 0)
            cursor->offset = 0;
        *cursor = (struct cursor){job->id, job->run_id, !job->run_before_reboot, cursor->offset,
                                  cursor->takes_raw};
    }
    const struct queue *queue = follower->all->queue;
    if (job->state == JOB_ENDED)
        set_result(follower, final_result(job));
    else if (job->state == JOB_RUNNING && job->reboots)
        set_result(follower, result_saying(OUTCOME_STARTED, "the node is about to reboot"));
    else if (hold_is_quiet(queue, job) && follower->mode != FOLLOW_FOR_END)
        set_result(follower, result_saying(OUTCOME_OK, job->kind == JOB_HOLD ? "the node is quiet"
                                                                             : "disabled"));
    else if (follower->mode == FOLLOW_NOT || follower->mode == FOLLOW_SO_FAR)
        set_result(follower,
                   result_saying(follower->mode == FOLLOW_NOT ? OUTCOME_STARTED : OUTCOME_RUNNING,
                                 "%s", job->waiting_for));
    pump(follower);
}

void followers_add(struct followers *followers, struct client *client,
                   const struct request *request, const struct job *job, enum follow_mode mode)
{
    static const struct client_handler handler = {.on_room = pump, .on_gone = free_follower};
    struct follower *follower = xcalloc(1, sizeof *follower);
    *follower = (struct follower){.all = followers,
                                  .client = client,
                                  .op = request->op,
                                  .id = request->job,
                                  .mode = mode,
                                  .job = job,
                                  .cursor = {.offset = request->from, .takes_raw = request->raw},
                                  .has_unread = job->run ? supervisor_saw_output(job->run)
                                                         : job_has_ended(job)};
    LIST_INSERT_HEAD(&followers->list, follower, link);
    client_attach(client, &handler, follower);
    update(follower);
}

/* It declares `follower`, which the body may free. */
#define EACH_FOLLOWER(followers)                                                                   \
    for (struct follower *follower = LIST_FIRST(&(followers)->list), *next;                        \
         follower && (next = LIST_NEXT(follower, link), true); follower = next)

void followers_update(struct followers *followers, const struct job *job)
{
    EACH_FOLLOWER (followers)
        if (follower->job == job)
            update(follower);
}

/* Only for one who is waiting for just this. Any other reads the record when its turn comes. */
static void take_copy(struct follower *follower, const struct run *run)
{
    const struct run_copy *copy = supervisor_copy(run);
    if (!copy || follower->mode != FOLLOW_TO_END || follower->told != PROGRESS_RUNNING ||
        follower->reading || strcmp(follower->cursor.run.text, run->id.text) != 0)
        return;
    struct run_reader reader;
    run_reader_open_copy(&reader, copy, follower->cursor.offset);
    struct portion portion = take_portion(&reader, &follower->cursor);
    follower->last_lines = portion.lines;
    follower->has_unread = portion.status != READER_OK; /* then it has read nothing */
}

void followers_note_output(struct followers *followers, const struct run *run, bool has_ended)
{
    EACH_FOLLOWER (followers) {
        if (!follower->job || follower->job->run != run)
            continue;
        follower->has_unread = true;
        if (has_ended)
            take_copy(follower, run);
        else
            pump(follower);
    }
}

void followers_answer(struct followers *followers, const struct job *hold,
                      const struct result *result)
{
    EACH_FOLLOWER (followers) {
        if (follower->job == hold && follower->mode != FOLLOW_FOR_END) {
            set_result(follower, result_copy(result));
            pump(follower);
        }
    }
}

bool followers_await(const struct followers *followers, const struct job *job)
{
    EACH_FOLLOWER (followers)
        if (follower->job == job && !client_has_hung_up(follower->client))
            return true;
    return false;
}

void followers_list_runs(const struct followers *followers, struct strlist *ids)
{
    EACH_FOLLOWER (followers)
        strlist_add(ids, follower->cursor.run.text);
}

static void on_retry(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
    EACH_FOLLOWER ((struct followers *)context)
        pump(follower);
}

struct followers *followers_new(struct event_base *loop, const struct queue *queue,
                                const struct places *places, struct worker *reader)
{
    struct followers *followers = xcalloc(1, sizeof *followers);
    *followers = (struct followers){.queue = queue,
                                    .places = places,
                                    .reader = reader,
                                    .retry = evtimer_new(loop, on_retry, followers)};
    return followers;
}

void followers_free(struct followers *followers)
{
    event_free(followers->retry);
    free(followers);
}
