#include "listener/root/store/job.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "listener/root/store/lines.h"
#include "listener/root/system/log.h"

#define RECORD_SIZE_MAX ((size_t)64 << 20)

static void copy_member(char *field, size_t size, const json_t *object, const char *key)
{
    const char *text = wire_text(object, key);
    snprintf(field, size, "%s", text ? text : "");
}

static struct job *from_header(const struct jobid *id, json_t *header)
{
    struct job *job = xcalloc(1, sizeof *job);
    job->id = *id;
    job->header = header;
    job->action = wire_text(header, "action") ? wire_text(header, "action") : "";
    job->params = json_object_get(header, "params");
    job->values = json_object_get(header, "values");
    struct caller *caller = &job->caller;
    copy_member(caller->name, sizeof caller->name, header, "caller");
    copy_member(caller->role, sizeof caller->role, header, "role");
    copy_member(caller->serial, sizeof caller->serial, header, "serial");
    copy_member(caller->address.text, sizeof caller->address.text, header, "address");
    caller->local = wire_flag(header, "local");
    int64_t wait_ms = wire_number(header, "due_at", 0) - clock_wall_ms();
    job->due_ms = clock_steady_ms() + (wait_ms > 0 ? wait_ms : 0);
    return job;
}

struct job *job_new(const struct jobid *id, const struct caller *caller, json_t *request)
{
    json_t *header =
        json_pack("{ss si ss sI sb}", "type", "job", "format", STORE_FORMAT, "job", id->text,
                  "accepted_at", (json_int_t)clock_wall_ms(), "local", caller->local);
    wire_set_text(header, "caller", caller->name);
    wire_set_text(header, "role", caller->role);
    wire_set_text(header, "serial", caller->serial);
    wire_set_text(header, "address", caller->address.text);
    json_object_update(header, request);
    json_decref(request);
    return from_header(id, header);
}

void job_free(struct job *job)
{
    if (!job)
        return;
    json_decref(job->header);
    json_decref(job->result);
    free(job);
}

json_t *job_run_line(const struct runid *run)
{
    return json_pack("{ss ss ss}", "type", "run", "run", run->text, "boot_id", store_boot_id());
}

/* Within one boot the steady clock counts, so that setting the time cannot end a hold early. */
json_t *job_expiry_line(int64_t span_ms)
{
    json_t *line = json_pack("{ss ss}", "type", "expiry", "boot_id", store_boot_id());
    wire_set_number(line, "at", clock_wall_ms() + span_ms);
    wire_set_number(line, "steady_ms", clock_steady_ms() + span_ms);
    return line;
}

static void apply(struct job *job, json_t *line)
{
    if (lines_is(line, "run")) {
        job->has_run = runid_parse(wire_text(line, "run"), &job->run_id);
        copy_member(job->run_boot_id, sizeof job->run_boot_id, line, "boot_id");
    } else if (lines_is(line, "cancel")) {
        job->cancelling = true;
    } else if (lines_is(line, "expiry")) {
        job->expires_ms = store_is_this_boot(wire_text(line, "boot_id"))
                              ? wire_number(line, "steady_ms", 0)
                              : clock_steady_ms() + wire_number(line, "at", 0) - clock_wall_ms();
    } else if (lines_is(line, "result") && !job->result) {
        job->result = json_incref(line);
    }
}

struct job *job_read(FILE *file)
{
    off_t offset = 0;
    struct jobid id;
    json_t *header = lines_next(file, &offset);
    if (!lines_is(header, "job") || wire_number(header, "format", 0) != STORE_FORMAT ||
        !jobid_parse(wire_text(header, "job"), &id)) {
        json_decref(header);
        return NULL;
    }
    struct job *job = from_header(&id, header);
    for (json_t *line; (line = lines_next(file, &offset)); json_decref(line))
        apply(job, line);
    return job;
}

/* Until its first line is whole, a job was never accepted, let alone started. */
static bool is_stillborn(FILE *file)
{
    rewind(file);
    int byte;
    while ((byte = getc(file)) != EOF && byte != '\n')
        continue;
    return byte == EOF && !ferror(file);
}

static enum job_lookup load_from(enum place place, enum shelf shelf, const struct jobid *id,
                                 struct job **job)
{
    int fd = store_open(place, shelf, id->text, O_RDONLY);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR ? JOB_MISSING : JOB_UNREADABLE;
    FILE *file = fdopen(fd, "r");
    *job = job_read(file);
    bool stillborn = !*job && is_stillborn(file);
    fclose(file);
    if (*job) {
        (*job)->id = *id;
        (*job)->place = place;
        return JOB_FOUND;
    }
    if (!stillborn)
        return JOB_UNREADABLE;
    if (shelf == SHELF_DONE)
        return JOB_PRUNED;
    store_remove(place, shelf, id->text);
    return JOB_MISSING;
}

enum job_lookup job_load(const struct jobid *id, struct job **job)
{
    *job = NULL;
    enum job_lookup found = JOB_MISSING;
    for (int place = PLACE_VOLATILE; place >= PLACE_DURABLE && found == JOB_MISSING; place--)
        for (enum shelf shelf = SHELF_OPEN; shelf <= SHELF_DONE && found == JOB_MISSING; shelf++)
            found = load_from(place, shelf, id, job);
    return found;
}

static bool create_in(struct job *job, enum place place, const struct buffer *contents)
{
    int fd = store_open(place, SHELF_OPEN, job->id.text, O_WRONLY | O_CREAT | O_EXCL);
    if (fd < 0)
        return false;
    bool ok = file_write_all(fd, contents->data, contents->length);
    int cause = errno;
    close(fd);
    if (ok)
        job->place = place;
    else
        store_remove(place, SHELF_OPEN, job->id.text);
    errno = cause;
    return ok;
}

static bool create_volatile(struct job *job, const struct buffer *contents)
{
    static struct ration ration = {.what = "notes on the failing state_dir"};
    if (ration_take(&ration))
        log_error("cannot record job %s in %s (%s); trying %s, which lasts only until a reboot",
                  job->id.text, store_directory(PLACE_DURABLE), strerror(errno),
                  store_directory(PLACE_VOLATILE));
    return create_in(job, PLACE_VOLATILE, contents);
}

bool job_create(struct job *job)
{
    struct buffer header = {0};
    wire_format(&header, job->header);
    bool ok = create_in(job, PLACE_DURABLE, &header) || create_volatile(job, &header);
    buffer_free(&header);
    return ok;
}

static bool append(struct job *job, const json_t *line, bool sync)
{
    int fd = store_open(job->place, SHELF_OPEN, job->id.text, O_RDWR | O_APPEND);
    if (fd < 0)
        return false;
    bool ok = (!line || lines_append(fd, line)) && (!sync || fdatasync(fd) == 0);
    int cause = errno;
    close(fd);
    errno = cause;
    if (ok && sync && !job->named_durably)
        ok = job->named_durably = store_sync_shelf(job->place, SHELF_OPEN);
    return ok;
}

static void shelve(enum place place, const struct jobid *id)
{
    char *from = store_path(place, SHELF_OPEN, id->text);
    char *to = store_path(place, SHELF_DONE, id->text);
    if (rename(from, to) != 0 && errno != ENOENT)
        log_warning("cannot move %s: %s", from, strerror(errno));
    free(from);
    free(to);
}

/* The disk failed under an open job. */
static bool copy_to_volatile(struct job *job)
{
    int cause = errno;
    struct error error;
    struct buffer contents = {0};
    char *path = store_path(PLACE_DURABLE, SHELF_OPEN, job->id.text);
    if (!file_read(path, RECORD_SIZE_MAX, &contents, &error) || !contents.length)
        wire_format(&contents, job->header);
    errno = cause;
    bool ok = create_volatile(job, &contents);
    buffer_free(&contents);
    free(path);
    return ok;
}

/* Turns an open record that is out of date into a pruned one, which needs no free block. */
static bool silence(enum place place, const struct jobid *id)
{
    int fd = store_open(place, SHELF_OPEN, id->text, O_WRONLY | O_TRUNC);
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR;
    bool ok = fsync(fd) == 0;
    close(fd);
    if (ok)
        shelve(place, id);
    return ok;
}

bool job_is_frozen(const struct job *job)
{
    char *path = store_path(PLACE_DURABLE, SHELF_OPEN, job->id.text);
    bool frozen = access(path, W_OK) != 0 && errno == EROFS;
    free(path);
    return frozen;
}

bool job_note(struct job *job, json_t *line, bool sync)
{
    bool ok = append(job, line, sync) ||
              (job->place == PLACE_DURABLE && copy_to_volatile(job) && append(job, line, false));
    if (!ok && sync && lines_is(line, "result"))
        silence(job->place, &job->id);
    /* An older state of a hold starts nothing, so a hold can live with one. */
    if (sync && job->place == PLACE_VOLATILE && !silence(PLACE_DURABLE, &job->id))
        ok = ok && job_is_hold(job);
    /* An end holds even unrecorded. Any other line that failed did not happen. */
    if (line && (ok || lines_is(line, "result") || lines_is(line, "cancel")))
        apply(job, line);
    json_decref(line);
    return ok;
}

void job_shelve(const struct job *job)
{
    shelve(job->place, &job->id);
}

void job_erase(const struct job *job)
{
    store_remove(job->place, SHELF_OPEN, job->id.text);
    store_remove(job->place, SHELF_DONE, job->id.text);
}

bool job_is_hold(const struct job *job)
{
    return strcmp(job->action, JOB_HOLD_ACTION) == 0;
}

bool job_is_from(const struct job *job, const struct caller *caller)
{
    return job->caller.local == caller->local && strcmp(job->caller.name, caller->name) == 0;
}

bool job_same_work(const struct job *a, const struct job *b)
{
    return strcmp(a->action, b->action) == 0 && json_equal(a->values, b->values) &&
           wire_number(a->header, "until_stable", 0) == wire_number(b->header, "until_stable", 0);
}
