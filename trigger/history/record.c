#include "trigger/history/record.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "trigger/history/history.h"

/* More output than this stays on the nodes, and is fetched from there. */
#define HOST_OUTPUT_MAX ((size_t)16 << 10)
#define JOB_OUTPUT_MAX ((size_t)2 << 20)
/* Likewise for events. */
#define HOST_EVENTS_MAX ((size_t)64 << 10)
#define JOB_EVENTS_MAX ((size_t)4 << 20)

struct record {
    int fd;
    bool own;         /* this is the job's own process */
    char *pause_path; /* only then */
    bool torn;
    size_t output_kept;
    size_t events_kept;
};

static void format_start(struct buffer *text, struct header header, const struct hosts *hosts,
                         int64_t now)
{
    header.job = header.request.job;
    header.created_at = now;
    header.host_count = (int64_t)hosts->count;
    header.boot_id = xstrdup(clock_boot_id());
    header_format(text, &header);
    free(header.boot_id);
    for (size_t i = 0; i < hosts->count; i++) {
        const struct host *host = &hosts->items[i];
        json_t *line = json_pack("{s:s,s:i}", "type", "host", "port", host->port);
        wire_set_text(line, "name", host->name);
        wire_set_text(line, "address", host->address);
        wire_set_text(line, "certname", host->certname);
        wire_set_text(line, "proxy", host->proxy);
        wire_set_text(line, "via", via_name(host->via));
        wire_set_text(line, "problem", host->problem);
        wire_format(text, line);
        json_decref(line);
    }
}

static json_t *mark(const char *type, size_t host)
{
    return json_pack("{s:s,s:I}", "type", type, "n", (json_int_t)host);
}

static void set_output(json_t *line, enum output_stream stream, const char *bytes, size_t length)
{
    json_t *output = json_object();
    wire_set_bytes(output, bytes, length);
    json_object_set_new(line, output_stream_names[stream], output);
}

static void set_events(json_t *line, const struct buffer *packed)
{
    json_t *list = json_array();
    struct resource_event event;
    for (size_t at = 0; event_unpack(packed, &at, &event);)
        json_array_append_new(list, event_to_json(&event));
    json_object_set_new(line, "events", list);
}

static json_t *result_line(size_t host, const struct answer *answer, bool output_on_node)
{
    json_t *line = mark("result", host);
    answer_to_json(answer, line);
    if (answer->provisional)
        json_object_set_new(line, "provisional", json_true());
    if (output_on_node)
        json_object_set_new(line, "output_on_node", json_true());
    return line;
}

/* Takes over `line`. */
static void add_line(struct buffer *text, json_t *line)
{
    wire_format(text, line);
    json_decref(line);
}

static json_t *sent_mark(size_t host, uint64_t instance)
{
    json_t *line = mark("sent", host);
    if (instance)
        json_object_set_new(line, "instance", json_sprintf("%" PRIx64, instance));
    return line;
}

static void format_marks(struct buffer *text, size_t host, const struct past *past, size_t place)
{
    const struct past_host *marks = &past->marks[place];
    const struct past_result *last = marks->last;
    if (marks->sent || (past->doubtful && !last))
        add_line(text, sent_mark(host, marks->instance));
    if (marks->accepted)
        add_line(text, mark(marks->is_volatile ? "volatile" : "accepted", host));
    if (!last)
        return;
    struct answer answer = {last->result, OP_START, .provisional = last->provisional};
    json_t *line = result_line(host, &answer, last->output_on_node);
    for (int stream = 0; stream < OUTPUT_STREAM_COUNT; stream++)
        if (last->output[stream].length)
            set_output(line, stream, last->output[stream].data, last->output[stream].length);
    if (last->events.length)
        set_events(line, &last->events);
    if (last->events_on_node)
        json_object_set_new(line, "events_on_node", json_true());
    add_line(text, line);
}

struct record *record_create(const char *state_dir, const struct header *header,
                             const struct hosts *hosts, const struct record_seed *seed,
                             struct error *error)
{
    if (!state_dir) {
        error_set(error, "cannot record the job: set HOME, or state_dir in rouse.conf");
        return NULL;
    }
    char *directory = history_path(state_dir, "");
    char *path = history_path(state_dir, header->request.job.text);
    char *draft = xasprintf("%s.%d.new", path, (int)getpid());
    struct buffer text = {0};
    int64_t now = clock_wall_ms();
    format_start(&text, *header, hosts, seed ? seed->past->header.created_at : now);
    for (size_t host = 0; seed && host < hosts->count; host++)
        if (seed->places[host] != PAST_NOWHERE)
            format_marks(&text, host, seed->past, seed->places[host]);
    char *pause_path = xasprintf("%s" HISTORY_PAUSE_SUFFIX, path);
    unlink(pause_path);
    /* It gets its name only once it is locked and whole, so no reader takes it for abandoned. */
    int fd = -1;
    bool ok = directory_make(state_dir, 0700, error) && directory_make(directory, 0700, error) &&
              (fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600)) >= 0 &&
              flock(fd, LOCK_EX) == 0 && file_write_all(fd, text.data, text.length) &&
              rename(draft, path) == 0;
    struct record *record = NULL;
    if (ok) {
        record = xcalloc(1, sizeof *record);
        *record = (struct record){.fd = fd, .own = true, .pause_path = pause_path};
        history_add(state_dir, &header->request.job, now);
    } else {
        error_errno(error, "cannot record the job in %s (state_dir in rouse.conf)", state_dir);
        unlink(draft);
        free(pause_path);
        if (fd >= 0)
            close(fd);
    }
    buffer_free(&text);
    free(draft);
    free(path);
    free(directory);
    return record;
}

struct record *record_reopen(const char *state_dir, const struct jobid *job)
{
    int fd = history_open(state_dir, job->text, O_RDWR | O_APPEND);
    if (fd < 0)
        return NULL;
    char last = '\n';
    off_t size = lseek(fd, 0, SEEK_END);
    struct record *record = xcalloc(1, sizeof *record);
    *record = (struct record){
        .fd = fd,
        .torn = pread(fd, &last, 1, size - 1) != 1 || last != '\n',
        .output_kept = (size_t)size,
        .events_kept = (size_t)size,
    };
    return record;
}

/* Takes over `line`. One write(), as several processes may be appending. */
static bool append(struct record *record, json_t *line)
{
    struct buffer text = {0};
    buffer_add_text(&text, record->torn ? "\n" : "");
    add_line(&text, line);
    record->torn = !file_write_all(record->fd, text.data, text.length);
    buffer_free(&text);
    return !record->torn;
}

bool record_sent(struct record *record, size_t host, uint64_t instance, struct error *error)
{
    return !record || append(record, sent_mark(host, instance)) ||
           error_errno(error, "cannot write the job's record");
}

void record_unsent(struct record *record, size_t host)
{
    if (record)
        append(record, mark("unsent", host));
}

void record_accepted(struct record *record, size_t host, bool is_volatile)
{
    if (record)
        append(record, mark(is_volatile ? "volatile" : "accepted", host));
}

static void add_events(struct record *record, json_t *line, const struct answer *answer)
{
    size_t length = answer->events.length;
    if (!length)
        return;
    if (length > HOST_EVENTS_MAX || record->events_kept >= JOB_EVENTS_MAX) {
        json_object_set_new(line, "events_on_node", json_true());
        return;
    }
    struct buffer packed = answer_events(answer);
    set_events(line, &packed);
    record->events_kept += length;
    buffer_free(&packed);
}

void record_answer(struct record *record, size_t host, const struct answer *answer)
{
    if (!record)
        return;
    size_t length = answer->output[OUTPUT_STDOUT].length + answer->output[OUTPUT_STDERR].length;
    bool keep = !length || (length <= HOST_OUTPUT_MAX && record->output_kept < JOB_OUTPUT_MAX);
    json_t *line = result_line(host, answer, !keep);
    add_events(record, line, answer);
    for (int stream = 0; keep && length && stream < OUTPUT_STREAM_COUNT; stream++) {
        struct spool_reader reader = {.spool = &answer->output[stream]};
        if (!spool_read(&reader))
            continue;
        set_output(line, stream, reader.piece, reader.length);
        record->output_kept += reader.length;
    }
    append(record, line);
}

/* It has a host's number only because an older rouse takes a line without one for damage. */
void record_cancelled(struct record *record)
{
    if (record)
        append(record, mark("cancel", 0));
}

bool record_is_paused(const struct record *record)
{
    return record && record->pause_path && access(record->pause_path, F_OK) == 0;
}

int record_lock_descriptor(const struct record *record)
{
    return record->fd;
}

void record_close(struct record *record)
{
    if (!record)
        return;
    if (record->own)
        append(record, json_pack("{s:s}", "type", "end"));
    if (record->pause_path)
        unlink(record->pause_path);
    free(record->pause_path);
    flock(record->fd, LOCK_UN); /* a forked worker may share it */
    close(record->fd);
    free(record);
}
