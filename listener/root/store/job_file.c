#include "listener/root/store/job_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "listener/root/policy/names.h"

#define RECORD_SIZE_MAX ((size_t)64 << 20)

static const char *const kind_names[] = {"action", "hold", "tombstone", "disable", NULL};

#define MEMBER(name) #name, FIELD(struct job, name)
#define AS(name, member) name, FIELD(struct job, member)
#define ALWAYS .required = VARIANT_ALL
#define FOR_ACTIONS .required = VARIANT(JOB_ACTION)

static const struct field other_caller[] = {
    {"caller", FIELD(struct caller, name), .type = FIELD_CHARS},
    {"role", FIELD(struct caller, role), .type = FIELD_CHARS},
    {"address", FIELD(struct caller, address), .type = FIELD_CHARS},
    {"local", FIELD(struct caller, local), .type = FIELD_FLAG},
    {0},
};

/* Its variants are VARIANT(kind). */
static const struct field request_line[] = {
    {AS("format", file.format), FIELD_NUMBER, ALWAYS},
    {AS("job", id), FIELD_CHARS, ALWAYS},
    {MEMBER(kind), FIELD_CHOICE, .names = kind_names},
    {MEMBER(accepted_at), FIELD_NUMBER, ALWAYS},
    {AS("local", caller.local), FIELD_FLAG, ALWAYS},
    {AS("caller", caller.name), FIELD_CHARS, ALWAYS},
    {AS("role", caller.role), FIELD_CHARS, ALWAYS},
    {AS("serial", caller.serial), FIELD_CHARS, ALWAYS},
    {AS("issuer", caller.issuer_id), .type = FIELD_CHARS},
    {AS("cert_expires_at", caller.expires_at), .type = FIELD_NUMBER},
    {AS("address", caller.address), FIELD_CHARS, ALWAYS},
    {MEMBER(action), .type = FIELD_TEXT},
    {MEMBER(params), FIELD_MAP, FOR_ACTIONS},
    {MEMBER(values), FIELD_MAP, FOR_ACTIONS},
    {MEMBER(explicit), .type = FIELD_FLAG},
    {MEMBER(reboots), .type = FIELD_FLAG},
    {MEMBER(reason), .type = FIELD_TEXT},
    {MEMBER(rule), .type = FIELD_TEXT},
    {MEMBER(until_stable), .type = FIELD_NUMBER},
    {MEMBER(diff), .type = FIELD_FLAG},
    {MEMBER(enforce), .type = FIELD_FLAG},
    {MEMBER(hold), .type = FIELD_CHARS},
    {"others", FIELD_NESTED(struct job, others), FIELD_OBJECTS, .fields = other_caller},
    {AS("due_at", due.at), .type = FIELD_NUMBER},
    {AS("due_steady_ms", due.steady_ms), .type = FIELD_NUMBER},
    {MEMBER(pace), .type = FIELD_MAP},
    {MEMBER(where), .type = FIELD_LIST},
    {MEMBER(retry_of), .type = FIELD_LIST},
    {0},
};

static json_t *new_line(const char *type)
{
    return json_pack("{ss}", "type", type);
}

/* Takes over the line. */
static void add_line(struct buffer *out, json_t *line)
{
    wire_format(out, line);
    json_decref(line);
}

static void add_note(struct buffer *out, const char *name, const char *value)
{
    add_line(out, json_pack("{ss ss}", "type", "note", name, value));
}

void job_file_format_request(struct buffer *out, const struct job *job)
{
    json_t *line = new_line("job");
    schema_write(request_line, VARIANT(job->kind), job, line);
    wire_set_text(line, "boot_id", clock_boot_id());
    add_line(out, line);
}

char *job_file_format_events(const struct job *job)
{
    struct buffer out = {0};
    if (job->expiry.at) {
        json_t *line =
            json_pack("{ss ss sI sI}", "type", "expiry", "boot_id", clock_boot_id(), "at",
                      (json_int_t)job->expiry.at, "steady_ms", (json_int_t)job->expiry.steady_ms);
        wire_set_text(line, "reason", job->kind == JOB_DISABLE ? job->reason : NULL);
        add_line(&out, line);
    }
    if (job->run_id.text[0])
        add_line(&out, json_pack("{ss ss ss}", "type", "run", "run", job->run_id.text, "boot_id",
                                 job->run_before_reboot ? "earlier" : clock_boot_id()));
    if (job->state == JOB_CANCELLING)
        add_line(&out, new_line("cancel"));
    if (job_has_ended(job)) {
        json_t *line = new_line("result");
        schema_write(result_fields, VARIANT(OP_START), &job->result, line);
        add_line(&out, line);
    }
    /* A record that replaces a tombstone takes these over. */
    for (size_t i = 0; i < job->retried_as.count; i++)
        add_note(&out, "retried_as", job->retried_as.items[i]);
    return buffer_take(&out);
}

/* After a reboot, only the wall clock can place it. */
static struct moment moment_in_this_boot(struct moment moment, const json_t *line)
{
    if (moment.at && !(moment.steady_ms && clock_is_this_boot(wire_text(line, "boot_id"))))
        moment.steady_ms = clock_steady_ms() + moment.at - clock_wall_ms();
    return moment;
}

static struct job *read_request(const json_t *line)
{
    const char *type = wire_text(line, "type");
    int64_t format = wire_number(line, "format", 0);
    struct jobid id;
    if (!type || strcmp(type, "job") != 0 || format < 1 || format > JOB_FILE_FORMAT ||
        !jobid_parse(wire_text(line, "job"), &id))
        return NULL;
    struct job *job = xcalloc(1, sizeof *job);
    schema_read(request_line, VARIANT_ALL, line, job);
    /* Format 1 told the kind by the action. */
    if (!job->action)
        job->kind = JOB_TOMBSTONE;
    else if (format == 1 && strcmp(job->action, PERMISSION_HOLD) == 0)
        job->kind = JOB_HOLD;
    job->due = moment_in_this_boot(job->due, line);
    job->state = JOB_WAITING;
    job->accepted = true;
    return job;
}

static void read_note(struct job *job, const json_t *line)
{
    const char *gates = wire_text(line, "gates");
    if (gates)
        job->gates =
            strcmp(gates, gates_outcome_names[GATES_PASSED]) == 0 ? GATES_PASSED : GATES_FAILED;
    struct jobid retry;
    if (jobid_parse(wire_text(line, "retried_as"), &retry))
        strlist_add(&job->retried_as, retry.text);
}

static void read_event(struct job *job, const json_t *line)
{
    const char *type = wire_text(line, "type");
    const char *run = wire_text(line, "run");
    if (type && strcmp(type, "note") == 0)
        read_note(job, line);
    if (!type || job->state == JOB_ENDED)
        return;
    if (strcmp(type, "run") == 0 && run && runid_is_valid(run)) {
        memcpy(job->run_id.text, run, sizeof job->run_id.text);
        job->run_before_reboot = !clock_is_this_boot(wire_text(line, "boot_id"));
    } else if (strcmp(type, "cancel") == 0) {
        job->state = JOB_CANCELLING;
    } else if (strcmp(type, "expiry") == 0) {
        job->expiry = moment_in_this_boot(
            (struct moment){wire_number(line, "at", 0), wire_number(line, "steady_ms", 0)}, line);
        job_set_reason(job, wire_text(line, "reason"));
    } else if (strcmp(type, "result") == 0) {
        job->state = JOB_ENDED;
        job->result = result_read(line);
        json_decref(job->result.unknown); /* format 1 kept the ACL's rule here */
        job->result.unknown = NULL;
    }
}

struct job *job_file_parse(const char *text, size_t length)
{
    struct job *job = NULL;
    for (const char *end; (end = memchr(text, '\n', length));) {
        struct error ignored;
        json_t *line = wire_parse(text, (size_t)(end - text), &ignored);
        if (job)
            read_event(job, line);
        else
            job = read_request(line);
        json_decref(line);
        if (!job)
            return NULL;
        job->file.appends++;
        length -= (size_t)(end + 1 - text);
        text = end + 1;
    }
    return job;
}

static bool has_first_line(const struct buffer *text)
{
    return memchr(buffer_text(text), '\n', text->length);
}

static enum job_lookup load_from(const struct places *places, enum place place, enum folder folder,
                                 const struct jobid *id, struct job **job)
{
    int fd = place_open(places, place, folder, id->text, O_RDONLY);
    if (fd < 0)
        return place_lacks(errno) ? JOB_MISSING : JOB_UNREADABLE;
    struct error ignored;
    struct buffer text = {0};
    bool is_read = file_read_fd(fd, id->text, RECORD_SIZE_MAX, &text, &ignored);
    close(fd);
    /* A job is not accepted, let alone started, until its first line is whole. */
    bool is_empty = is_read && !has_first_line(&text);
    *job = is_read ? job_file_parse(buffer_text(&text), text.length) : NULL;
    buffer_free(&text);
    if (is_empty)
        return folder == FOLDER_ENDED ? JOB_PRUNED : JOB_MISSING;
    if (!*job)
        return is_read ? JOB_FOREIGN : JOB_UNREADABLE;
    (*job)->id = *id;
    (*job)->file.exists = true;
    (*job)->file.is_volatile = place == PLACE_VOLATILE;
    (*job)->file.events = job_file_format_events(*job);
    return JOB_FOUND;
}

enum job_lookup job_file_load(const struct places *places, const struct jobid *id, bool memory_only,
                              struct job **job)
{
    *job = NULL;
    enum job_lookup found = JOB_MISSING;
    for (int place = PLACE_VOLATILE; place >= PLACE_DURABLE && found == JOB_MISSING; place--) {
        if (place == PLACE_DURABLE && memory_only)
            return JOB_OUT_OF_REACH;
        /* In the order that a record moves, so that one on the move is not missed. */
        for (int folder = FOLDER_OPEN; folder <= FOLDER_ENDED && found == JOB_MISSING; folder++)
            found = load_from(places, place, folder, id, job);
    }
    return found;
}

enum job_lookup job_file_load_open(const struct places *places, const struct jobid *id,
                                   struct job **job)
{
    enum job_lookup found = job_file_load(places, id, true, job);
    return found == JOB_OUT_OF_REACH ? load_from(places, PLACE_DURABLE, FOLDER_OPEN, id, job)
                                     : found;
}

bool job_file_append(int fd, const struct buffer *lines)
{
    char last = '\n';
    off_t end = lseek(fd, 0, SEEK_END);
    bool is_torn = end > 0 && pread(fd, &last, 1, end - 1) == 1 && last != '\n';
    return (!is_torn || file_append(fd, "\n", 1)) && file_append(fd, lines->data, lines->length);
}

void job_file_add_note(const struct places *places, const struct jobid *id, const char *name,
                       const char *value)
{
    struct buffer line = {0};
    add_note(&line, name, value);
    for (int place = 0; place < PLACE_COUNT; place++) {
        int fd = place_open(places, place, FOLDER_ENDED, id->text, O_RDWR | O_APPEND);
        if (fd < 0)
            continue;
        if (lseek(fd, 0, SEEK_END) > 0) /* a pruned record must stay empty */
            job_file_append(fd, &line);
        close(fd);
    }
    buffer_free(&line);
}

void job_file_close(const struct places *places, enum place place, const struct jobid *id)
{
    char *from = place_path(places, place, FOLDER_OPEN, id->text);
    char *to = place_path(places, place, FOLDER_ENDED, id->text);
    rename(from, to); /* if this fails, the next warden tries again */
    free(from);
    free(to);
}

bool job_file_void(const struct places *places, enum place place, const struct jobid *id)
{
    int fd = place_open(places, place, FOLDER_OPEN, id->text, O_WRONLY | O_TRUNC);
    if (fd < 0)
        return place_lacks(errno);
    bool ok = fsync(fd) == 0;
    close(fd);
    if (ok)
        job_file_close(places, place, id);
    return ok;
}

void job_file_remove_unwritten(const struct places *places, const struct jobid *id)
{
    int fd = place_open(places, PLACE_DURABLE, FOLDER_OPEN, id->text, O_RDONLY);
    if (fd < 0)
        return;
    struct error ignored;
    struct buffer text = {0};
    if (file_read_fd(fd, id->text, RECORD_SIZE_MAX, &text, &ignored) && !has_first_line(&text))
        place_remove(places, PLACE_DURABLE, FOLDER_OPEN, id->text);
    close(fd);
    buffer_free(&text);
}
