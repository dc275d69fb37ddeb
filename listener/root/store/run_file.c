#include "listener/root/store/run_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/protocol/raw.h"
#include "common/protocol/wire.h"
#include "listener/root/system/worker.h"

#define RUN_FILE_FORMAT 2
#define WRITE_PATIENCE_MS 1000
/*
 * A part in runtime_dir opens by saying how much of the part in state_dir counts: a write that
 * stalled there may still land. In format 1 all of it counts.
 */
#define PART_START "{\"type\":\"part\",\"offset\":"

#define MEMBER(name) #name, FIELD(struct run_header, name)
static const struct field header_line[] = {
    {MEMBER(action), FIELD_CHARS, .required = VARIANT_ALL},
    {MEMBER(exclusive), FIELD_FLAG, .required = VARIANT_ALL},
    {MEMBER(started_at), FIELD_NUMBER, .required = VARIANT_ALL},
    {MEMBER(kill_after_ms), FIELD_NUMBER, .required = VARIANT_ALL},
    {0},
};

bool run_file_is_output(const char *line)
{
    return text_starts(line, "{\"type\":\"output\",") || text_starts(line, "{\"type\":\"events\",");
}

static int create_part(const struct run_file *file, enum place place)
{
    int fd = place_open(file->places, place, FOLDER_RUNS, file->id.text,
                        O_RDWR | O_APPEND | O_CREAT | O_EXCL);
    if (fd < 0 || place == PLACE_DURABLE)
        return fd;
    char line[64];
    snprintf(line, sizeof line, PART_START "%lld}\n", (long long)file->size);
    if (file_append(fd, line, strlen(line)))
        return fd;
    place_remove(file->places, place, FOLDER_RUNS, file->id.text);
    close(fd);
    return -1;
}

bool run_file_create(struct run_file *file, enum place place, const struct run_header *header)
{
    json_t *line = json_pack("{ss si ss}", "type", "run", "format", RUN_FILE_FORMAT, "boot_id",
                             clock_boot_id());
    schema_write(header_line, VARIANT_ALL, header, line);
    struct buffer text = {0};
    wire_format(&text, line);
    json_decref(line);
    int fd = create_part(file, place);
    bool ok = fd >= 0 && flock(fd, LOCK_EX) == 0 && file_append(fd, text.data, text.length);
    if (ok) {
        file->lock_fd = file->fd = fd;
        file->place = place;
        file->size = (off_t)text.length;
    } else if (fd >= 0) {
        place_remove(file->places, place, FOLDER_RUNS, file->id.text);
        close(fd);
    }
    buffer_free(&text);
    return ok;
}

bool run_file_has_whole_copy(const struct run_file *file)
{
    const struct run_copy *copy = &file->copy;
    return copy->offset > 0 && copy->offset + (off_t)copy->lines.length == file->size;
}

static void note_appended(struct run_file *file, const struct buffer *text)
{
    struct run_copy *copy = &file->copy;
    if (!copy->offset && run_file_is_output(text->data))
        copy->offset = file->size;
    if (run_file_has_whole_copy(file) && copy->lines.length + text->length <= RUN_COPY_MAX)
        buffer_add(&copy->lines, text->data, text->length);
    file->size += (off_t)text->length;
}

/* Takes over the text. */
static bool append(struct run_file *file, struct buffer text)
{
    if (!file->worker)
        file->worker = worker_new(NULL, WRITE_PATIENCE_MS, NULL, NULL);
    bool ok = file->place == PLACE_DURABLE && worker_append(file->worker, file->fd, &text);
    if (!ok && file->place == PLACE_DURABLE &&
        (file->places->has_memory || !worker_is_stalled(file->worker))) {
        int fd = create_part(file, PLACE_VOLATILE);
        file->fd = fd >= 0 ? fd : file->fd;
        file->place = fd >= 0 ? PLACE_VOLATILE : file->place;
    }
    if (file->place == PLACE_VOLATILE)
        ok = file_append(file->fd, text.data, text.length);
    if (ok)
        note_appended(file, &text);
    else
        file->copy.offset = -1; /* the write may yet land, and move all later lines */
    buffer_free(&text);
    return ok;
}

bool run_file_append(struct run_file *file, json_t *line)
{
    struct buffer text = {0};
    wire_format(&text, line);
    json_decref(line);
    return append(file, text);
}

bool run_file_append_output(struct run_file *file, const char *stream, const char *bytes,
                            size_t length)
{
    struct buffer text = {0};
    buffer_printf(&text, "{\"type\":\"output\",\"stream\":\"%s\"}%c", stream, RAW_SEPARATOR);
    raw_encode(&text, bytes, length);
    buffer_add_char(&text, '\n');
    return append(file, text);
}

void run_file_close(struct run_file *file)
{
    if (file->lock_fd < 0)
        return;
    if (file->fd != file->lock_fd)
        close(file->fd);
    close(file->lock_fd);
    file->fd = file->lock_fd = -1;
}

static void open_part(struct run_reader *reader, const struct places *places, enum place place,
                      const struct runid *id)
{
    int fd = place_open(places, place, FOLDER_RUNS, id->text, O_RDONLY);
    reader->parts[place] = fd < 0 ? NULL : fdopen(fd, "r");
    if (!reader->parts[place] && !place_lacks(errno))
        reader->status = READER_FAILED;
}

static bool read_line(struct run_reader *reader, FILE *part)
{
    ssize_t length = getline(&reader->line, &reader->capacity, part);
    if (ferror(part))
        reader->status = READER_FAILED;
    reader->length = length > 0 ? (size_t)length : 0;
    return length > 0 && reader->line[length - 1] == '\n';
}

/* Returns whether the second part says how much of the first counts. */
static bool open_second_part(struct run_reader *reader, const struct places *places,
                             const struct runid *id)
{
    open_part(reader, places, PLACE_VOLATILE, id);
    FILE *part = reader->parts[PLACE_VOLATILE];
    if (part && !read_line(reader, part)) { /* it is still being made */
        fclose(part);
        reader->parts[PLACE_VOLATILE] = part = NULL;
    }
    if (!part || !text_starts(reader->line, PART_START))
        return false;
    reader->first_size = strtoll(reader->line + strlen(PART_START), NULL, 10);
    reader->second_start = (off_t)reader->length;
    return true;
}

static void go_to(struct run_reader *reader, enum place place)
{
    off_t position = reader->offset;
    if (place == PLACE_VOLATILE) {
        if (reader->offset < reader->first_size)
            reader->offset = reader->first_size;
        position = reader->offset - reader->first_size + reader->second_start;
    }
    reader->current = place;
    if (reader->parts[place] && fseeko(reader->parts[place], position, SEEK_SET) != 0)
        fseeko(reader->parts[place], 0, SEEK_END);
}

void run_reader_open(struct run_reader *reader, const struct places *places, const struct runid *id,
                     off_t offset, bool memory_only)
{
    *reader = (struct run_reader){.offset = offset};
    /* In this order: once the second part exists, the first no longer grows. */
    bool knows_first_size = open_second_part(reader, places, id);
    bool needs_first = !knows_first_size || offset < reader->first_size;
    if (needs_first && memory_only)
        reader->status = READER_FAILED;
    else if (needs_first)
        open_part(reader, places, PLACE_DURABLE, id);
    FILE *first = reader->parts[PLACE_DURABLE];
    struct stat status;
    if (first && !knows_first_size && fstat(fileno(first), &status) == 0)
        reader->first_size = status.st_size;
    if (!first && !reader->parts[PLACE_VOLATILE] && reader->status == READER_OK)
        reader->status = READER_MISSING;
    go_to(reader, PLACE_DURABLE);
}

void run_reader_open_copy(struct run_reader *reader, const struct run_copy *copy, off_t offset)
{
    *reader = (struct run_reader){.offset = offset, .first_size = copy->offset};
    reader->parts[PLACE_VOLATILE] = fmemopen(copy->lines.data, copy->lines.length, "r");
    reader->status = reader->parts[PLACE_VOLATILE] ? READER_OK : READER_FAILED;
    go_to(reader, PLACE_VOLATILE);
}

bool run_reader_next(struct run_reader *reader)
{
    FILE *first = reader->parts[PLACE_DURABLE];
    FILE *second = reader->parts[PLACE_VOLATILE];
    if (reader->status != READER_OK)
        return false;
    bool found = reader->current == PLACE_DURABLE && first &&
                 (!second || reader->offset < reader->first_size) && read_line(reader, first);
    if (!found && second && reader->status == READER_OK) {
        if (reader->current == PLACE_DURABLE)
            go_to(reader, PLACE_VOLATILE);
        found = read_line(reader, second);
    }
    reader->offset += found ? (off_t)reader->length : 0;
    return found;
}

void run_reader_close(struct run_reader *reader)
{
    for (int place = 0; place < PLACE_COUNT; place++)
        if (reader->parts[place])
            fclose(reader->parts[place]);
    free(reader->line);
}

static struct recorded_process read_process(const json_t *line)
{
    return (struct recorded_process){(pid_t)wire_number(line, "pid", 0),
                                     wire_number(line, "seen", 0)};
}

void run_summary_add(struct run_summary *summary, const char *text, size_t length)
{
    struct error ignored;
    json_t *line = wire_parse(text, length, &ignored);
    const char *type = wire_text(line, "type") ? wire_text(line, "type") : "";
    if (strcmp(type, "run") == 0) {
        schema_read(header_line, VARIANT_ALL, line, &summary->header);
        /* Where the kernel gives no boot id, processes may live on from any earlier time. */
        const char *boot_id = wire_text(line, "boot_id");
        summary->is_of_this_boot = boot_id && strcmp(boot_id, clock_boot_id()) == 0;
    } else if (strcmp(type, "keeper") == 0) {
        summary->keeper = read_process(line);
    } else if (strcmp(type, "child") == 0) {
        summary->child = read_process(line);
    } else if (strcmp(type, "quiet") == 0) {
        summary->quiet = true;
    } else if (strcmp(type, "withdrawn") == 0) {
        summary->withdrawn = true;
    } else if (strcmp(type, "size") == 0) { /* only on a keeper's pipe */
        summary->size = wire_number(line, "bytes", 0);
    } else if (strcmp(type, "result") == 0 && !summary->has_result) {
        summary->has_result = true;
        summary->result = result_read(line);
    }
    json_decref(line);
}

struct run_summary run_file_summarise(const struct places *places, const struct runid *id,
                                      bool memory_only)
{
    struct run_summary summary = {0};
    struct run_reader reader;
    run_reader_open(&reader, places, id, 0, memory_only);
    while (run_reader_next(&reader))
        if (!run_file_is_output(reader.line))
            run_summary_add(&summary, reader.line, reader.length);
    summary.size = reader.offset;
    summary.unreadable = reader.status == READER_FAILED;
    run_reader_close(&reader);
    return summary;
}

struct run_summary run_file_inspect(struct run_file *file, bool only_if_free, bool memory_only)
{
    struct run_reader reader;
    run_reader_open(&reader, file->places, &file->id, 0, memory_only);
    FILE *first = reader.parts[reader.parts[PLACE_DURABLE] ? PLACE_DURABLE : PLACE_VOLATILE];
    int fd = first ? fcntl(fileno(first), F_DUPFD_CLOEXEC, 0) : -1;
    bool unreadable = reader.status == READER_FAILED || (first && fd < 0);
    run_reader_close(&reader);
    /* The lock first: once it is free, the record is complete. */
    bool has_keeper = fd >= 0 && (unreadable || flock(fd, LOCK_EX | LOCK_NB) != 0);
    if (has_keeper)
        close(fd);
    file->lock_fd = file->fd = has_keeper ? -1 : fd;
    struct run_summary summary = {.unreadable = unreadable};
    if (!unreadable && !(has_keeper && only_if_free))
        summary = run_file_summarise(file->places, &file->id, memory_only);
    summary.has_keeper = has_keeper;
    return summary;
}
