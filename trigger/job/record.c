#include "trigger/job/record.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/files.h"
#include "common/text.h"
#include "common/wire.h"

#define RECORD_VERSION 1
#define RECORD_SIZE_MAX ((size_t)1 << 30)
#define HEADER_MAX ((size_t)256 << 10)
/* More output than this stays on the nodes, and is fetched from there. */
#define HOST_OUTPUT_MAX ((size_t)16 << 10)
#define JOB_OUTPUT_MAX ((size_t)2 << 20)
#define PRUNE_EVERY_MS HOUR_MS

static const char *const stream_names[CHANNEL_COUNT] = {"stdout", "stderr"};

struct record {
    int fd;
    bool own; /* this is the job's own process */
    bool torn;
    size_t output_kept;
};

static char *path_of(const char *state_dir, const char *name)
{
    return xasprintf("%s/jobs/%s", state_dir ? state_dir : "/nonexistent", name);
}

static int open_record(const char *state_dir, const char *id, int flags)
{
    char *path = path_of(state_dir, id);
    int fd = open(path, flags | O_CLOEXEC, 0600);
    free(path);
    return fd;
}

/* The caller frees it. Empty where the kernel does not say. */
static char *this_boot(void)
{
    struct buffer id = {0};
    struct error unused;
    file_read("/proc/sys/kernel/random/boot_id", 64, &id, &unused);
    return text_trim(buffer_take(&id));
}

static void format_start(struct buffer *text, const struct jobid *job, json_t *header,
                         const struct hosts *hosts)
{
    char *boot_id = this_boot();
    wire_set_number(header, "v", RECORD_VERSION);
    wire_set_text(header, "job", job->text);
    wire_set_number(header, "created_at", clock_wall_ms());
    wire_set_number(header, "hosts", (int64_t)hosts->count);
    wire_set_text(header, "boot_id", boot_id);
    free(boot_id);
    wire_format(text, header);
    for (size_t i = 0; i < hosts->count; i++) {
        const struct host *host = &hosts->items[i];
        json_t *line = json_pack("{s:s,s:i}", "type", "host", "port", host->port);
        wire_set_text(line, "name", host->name);
        wire_set_text(line, "address", host->address);
        wire_set_text(line, "certname", host->certname);
        wire_set_text(line, "proxy", host->proxy);
        wire_format(text, line);
        json_decref(line);
    }
}

struct record *record_create(const char *state_dir, const struct jobid *job, json_t *header,
                             const struct hosts *hosts, struct error *error)
{
    if (!state_dir) {
        error_set(error, "cannot record the job: set HOME, or state_dir in rouse.conf");
        return NULL;
    }
    char *directory = path_of(state_dir, "");
    char *path = path_of(state_dir, job->text);
    char *draft = xasprintf("%s.new", path);
    struct buffer text = {0};
    format_start(&text, job, header, hosts);
    /* It gets its name only once it is locked and whole, so no reader takes it for abandoned. */
    int fd = -1;
    bool ok = directory_make(state_dir, 0700, error) && directory_make(directory, 0700, error) &&
              (fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600)) >= 0 &&
              flock(fd, LOCK_EX) == 0 && file_write_all(fd, text.data, text.length) &&
              rename(draft, path) == 0;
    struct record *record = NULL;
    if (ok) {
        record = xcalloc(1, sizeof *record);
        *record = (struct record){.fd = fd, .own = true};
    } else {
        error_errno(error, "cannot record the job in %s (state_dir in rouse.conf)", state_dir);
        unlink(draft);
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
    int fd = open_record(state_dir, job->text, O_RDWR | O_APPEND);
    if (fd < 0)
        return NULL;
    char last = '\n';
    off_t size = lseek(fd, 0, SEEK_END);
    struct record *record = xcalloc(1, sizeof *record);
    *record = (struct record){
        .fd = fd,
        .torn = pread(fd, &last, 1, size - 1) != 1 || last != '\n',
        .output_kept = (size_t)size,
    };
    return record;
}

/* Takes over `line`. One write(), as several processes may be appending. */
static bool append(struct record *record, json_t *line)
{
    struct buffer text = {0};
    buffer_add_text(&text, record->torn ? "\n" : "");
    wire_format(&text, line);
    json_decref(line);
    record->torn = !file_write_all(record->fd, text.data, text.length);
    buffer_free(&text);
    return !record->torn;
}

static json_t *mark(const char *type, size_t host)
{
    return json_pack("{s:s,s:I}", "type", type, "n", (json_int_t)host);
}

bool record_sent(struct record *record, size_t host, struct error *error)
{
    return !record || append(record, mark("sent", host)) ||
           error_errno(error, "cannot write the job's record");
}

void record_unsent(struct record *record, size_t host)
{
    if (record)
        append(record, mark("unsent", host));
}

void record_volatile(struct record *record, size_t host)
{
    if (record)
        append(record, mark("volatile", host));
}

void record_result(struct record *record, size_t host, const struct result *result)
{
    if (!record)
        return;
    json_t *line = mark("result", host);
    result_to_json(result, line);
    if (result->provisional)
        json_object_set_new(line, "provisional", json_true());
    size_t length = result->output[CHANNEL_OUT].length + result->output[CHANNEL_ERR].length;
    bool keep = !length || (length <= HOST_OUTPUT_MAX && record->output_kept < JOB_OUTPUT_MAX);
    if (!keep)
        json_object_set_new(line, "output_on_node", json_true());
    for (int channel = 0; keep && length && channel < CHANNEL_COUNT; channel++) {
        struct tape_reader reader = {.tape = &result->output[channel]};
        if (!tape_read(&reader))
            continue;
        json_t *bytes = json_object();
        wire_set_bytes(bytes, reader.piece, reader.length);
        json_object_set_new(line, stream_names[channel], bytes);
        record->output_kept += reader.length;
    }
    append(record, line);
}

void record_close(struct record *record)
{
    if (!record)
        return;
    if (record->own)
        append(record, json_pack("{s:s}", "type", "end"));
    flock(record->fd, LOCK_UN); /* a forked worker may share it */
    close(record->fd);
    free(record);
}

static bool take_host(struct past *past, const json_t *line)
{
    struct host host = {
        .name = (char *)wire_text(line, "name"),
        .address = (char *)wire_text(line, "address"),
        .certname = (char *)wire_text(line, "certname"),
        .proxy = (char *)wire_text(line, "proxy"),
    };
    int64_t port = wire_number(line, "port", 0);
    /* The name is printed as it is, and names files under --outdir. */
    if (!host.name || !text_made_of(host.name, TEXT_ALNUM ".-_:[]%") || *host.name == '.' ||
        port < 1 || port > UINT16_MAX)
        return false;
    host.port = (int)port;
    hosts_add(&past->hosts, &host);
    return true;
}

static void take_mark(struct past *past, json_t *line)
{
    const char *type = wire_text(line, "type");
    int64_t host = wire_number(line, "n", -1);
    if (type && strcmp(type, "end") == 0) {
        past->ended = true;
        return;
    }
    if (!type || host < 0 || (uint64_t)host >= past->hosts.count) {
        past->doubtful = true;
        return;
    }
    struct past_host *fate = &past->fates[host];
    if (strcmp(type, "sent") == 0 || strcmp(type, "unsent") == 0) {
        fate->sent = *type == 's';
    } else if (strcmp(type, "volatile") == 0) {
        fate->is_volatile = true;
    } else if (strcmp(type, "result") == 0) {
        json_decref(fate->result);
        fate->result = json_incref(line);
    }
}

/* The next line, or NULL if it is broken. */
static json_t *next_line(const char **at, const char *end)
{
    const char *newline = memchr(*at, '\n', (size_t)(end - *at));
    struct error unused;
    json_t *line = newline ? wire_parse(*at, (size_t)(newline - *at), &unused) : NULL;
    *at = newline ? newline + 1 : end;
    return line;
}

bool past_parse(struct past *past, const char *bytes, size_t length, struct error *error)
{
    const char *end = bytes + length;
    past->header = next_line(&bytes, end);
    int64_t version = wire_number(past->header, "v", 0);
    if (version > RECORD_VERSION)
        return error_set(error, "a newer rouse wrote it");
    int64_t count = wire_number(past->header, "hosts", 0);
    bool whole = version == RECORD_VERSION && count > 0 &&
                 jobid_parse(wire_text(past->header, "job"), &past->job) &&
                 wire_text(json_object_get(past->header, "request"), "op");
    while (whole && past->hosts.count < (uint64_t)count) {
        json_t *line = next_line(&bytes, end);
        whole = take_host(past, line);
        json_decref(line);
    }
    if (!whole)
        return error_set(error, "it is damaged");
    past->fates = xcalloc(past->hosts.count, sizeof *past->fates);
    while (bytes < end) {
        json_t *line = next_line(&bytes, end);
        take_mark(past, line);
        json_decref(line);
    }
    return true;
}

static bool is_locked(int fd)
{
    return flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

bool past_load(struct past *past, const char *state_dir, const struct jobid *job,
               struct error *error)
{
    int fd = open_record(state_dir, job->text, O_RDONLY);
    if (fd < 0)
        return error_errno(error, "the record of job %s", job->text);
    /* The lock first: only if it is free before the read is nothing missing from what is read. */
    past->alive = is_locked(fd);
    struct buffer text = {0};
    bool ok = file_read_fd(fd, "reading it", RECORD_SIZE_MAX, &text, error) &&
              past_parse(past, buffer_text(&text), text.length, error) &&
              (jobid_equal(&past->job, job) || error_set(error, "it is that of another job"));
    buffer_free(&text);
    close(fd);
    /* Marks are not synced, so a crash of this machine can take the last ones with it. */
    char *boot_id = this_boot();
    const char *written_in = wire_text(past->header, "boot_id");
    if (!past->ended && !past->alive && !(written_in && strcmp(written_in, boot_id) == 0))
        past->doubtful = true;
    free(boot_id);
    errno = EINVAL;
    return ok || error_set(error, "cannot use the record of job %s: %s", job->text, error->text);
}

bool past_result(const struct past *past, size_t host, struct result *result)
{
    const struct past_host *fate = &past->fates[host];
    if (!fate->result) {
        if (past->alive)
            result_set(result, OUTCOME_RUNNING, "%s", fate->sent ? "" : "its turn has not come");
        else if (fate->sent || past->doubtful)
            result_set(result, OUTCOME_UNKNOWN, "rouse ended before the node answered");
        else
            result_set(result, OUTCOME_SKIPPED, "rouse ended before its turn came");
        return result->outcome == OUTCOME_SKIPPED;
    }
    result_from_json(result, fate->result);
    for (int channel = 0; channel < CHANNEL_COUNT; channel++) {
        struct buffer bytes = {0};
        if (wire_get_bytes(json_object_get(fate->result, stream_names[channel]), &bytes))
            tape_add(&result->output[channel], bytes.data, bytes.length);
        buffer_free(&bytes);
    }
    result->truncated |= !past_has_output(past, host);
    return outcome_kind(result->outcome) != OUTCOME_KIND_OPEN &&
           result->outcome != OUTCOME_STARTED && !wire_flag(fate->result, "provisional");
}

bool past_has_output(const struct past *past, size_t host)
{
    return !wire_flag(past->fates[host].result, "output_on_node");
}

void past_free(struct past *past)
{
    for (size_t i = 0; past->fates && i < past->hosts.count; i++)
        json_decref(past->fates[i].result);
    free(past->fates);
    hosts_free(&past->hosts);
    json_decref(past->header);
    *past = (struct past){0};
}

json_t *records_header(const char *state_dir, const char *id)
{
    int fd = open_record(state_dir, id, O_RDONLY);
    if (fd < 0)
        return NULL;
    char *start = xrealloc(NULL, HEADER_MAX);
    ssize_t length = read(fd, start, HEADER_MAX);
    const char *at = start;
    json_t *header = length > 0 ? next_line(&at, start + length) : NULL;
    free(start);
    close(fd);
    return header;
}

bool records_alive(const char *state_dir, const char *id)
{
    int fd = open_record(state_dir, id, O_RDONLY);
    bool alive = fd >= 0 && is_locked(fd);
    if (fd >= 0)
        close(fd);
    return alive;
}

static void list_files(const char *state_dir, struct strlist *names)
{
    char *directory = path_of(state_dir, "");
    struct error unused; /* no directory, no jobs */
    directory_list(directory, names, &unused);
    free(directory);
}

struct dated {
    struct jobid id;
    int64_t created_at;
};

static int compare_dated(const void *a, const void *b)
{
    int64_t left = ((const struct dated *)a)->created_at;
    int64_t right = ((const struct dated *)b)->created_at;
    return (left > right) - (left < right);
}

void records_list(const char *state_dir, size_t most, struct strlist *ids)
{
    struct strlist names = {0};
    list_files(state_dir, &names);
    struct dated *found = NULL;
    size_t count = 0;
    /* An id orders jobs only to the second, so the oldest second is read whole. */
    for (size_t i = names.count; i--;) {
        struct jobid id;
        if (!jobid_parse(names.items[i], &id))
            continue;
        int64_t second_ms = jobid_created_ms(&id);
        if (found && count >= most && second_ms != jobid_created_ms(&found[count - 1].id))
            break;
        json_t *header = records_header(state_dir, id.text);
        *ARRAY_PUSH(found, count) =
            (struct dated){id, wire_number(header, "created_at", second_ms)};
        json_decref(header);
    }
    if (found)
        qsort(found, count, sizeof *found, compare_dated);
    for (size_t i = count > most ? count - most : 0; i < count; i++)
        strlist_add(ids, found[i].id.text);
    free(found);
    strlist_free(&names);
}

static int64_t age_ms(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? clock_wall_ms() - status.st_mtime * SECOND_MS : INT64_MAX;
}

void records_prune(const char *state_dir, int64_t keep_for_ms)
{
    char *stamp = path_of(state_dir, ".pruned");
    struct strlist names = {0};
    struct error unused;
    if (llabs(age_ms(stamp)) > PRUNE_EVERY_MS &&
        file_replace(stamp, "", 0, 0600, FILE_CACHED, &unused))
        list_files(state_dir, &names);
    for (size_t i = 0; i < names.count; i++) {
        char *path = path_of(state_dir, names.items[i]);
        char *id = xstrndup(names.items[i], JOBID_LENGTH); /* a draft has a suffix */
        struct jobid parsed;
        if (jobid_parse(id, &parsed) && age_ms(path) > keep_for_ms && !records_alive(state_dir, id))
            unlink(path);
        free(id);
        free(path);
    }
    strlist_free(&names);
    free(stamp);
}
