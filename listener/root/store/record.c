#include "listener/root/store/record.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/protocol/wire.h"
#include "listener/root/store/lines.h"

#define RESULT_START "{\"type\":\"result\","

struct runid runid_new(const struct jobid *job)
{
    struct runid id;
    snprintf(id.text, sizeof id.text, "%s.%08x", job->text, (unsigned)jobid_random());
    return id;
}

bool runid_parse(const char *text, struct runid *id)
{
    if (!text || strlen(text) != sizeof id->text - 1 || text[JOBID_LENGTH] != '.' ||
        !text_made_of(text, TEXT_DIGITS "abcdef-."))
        return false;
    memcpy(id->text, text, sizeof id->text);
    return true;
}

bool record_create(struct record *record, const struct runid *id, const json_t *header)
{
    for (int place = 0; place < PLACE_COUNT; place++) {
        int fd = store_open(place, SHELF_RUNS, id->text, O_RDWR | O_APPEND | O_CREAT | O_EXCL);
        if (fd < 0)
            continue;
        if (flock(fd, LOCK_EX) == 0 && lines_append(fd, header)) {
            *record = (struct record){.id = *id, .lock_fd = fd, .fd = fd, .place = place};
            return true;
        }
        close(fd);
        store_remove(place, SHELF_RUNS, id->text);
    }
    return false;
}

bool record_take(struct record *record, const struct runid *id)
{
    for (int place = 0; place < PLACE_COUNT; place++) {
        int fd = store_open(place, SHELF_RUNS, id->text, O_RDONLY);
        if (fd < 0 && errno == ENOENT)
            continue;
        if (fd < 0)
            return false;
        *record = (struct record){.id = *id, .lock_fd = fd, .fd = fd, .place = place};
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            return true;
        record_close(record);
        errno = EWOULDBLOCK;
        break;
    }
    return false;
}

bool record_has_keeper(const struct runid *id)
{
    struct record record;
    if (!record_take(&record, id))
        return errno != ENOENT; /* in doubt, nothing else may start */
    record_close(&record);
    return false;
}

bool record_append(struct record *record, json_t *line)
{
    bool ok = lines_append(record->fd, line);
    if (!ok && record->place == PLACE_DURABLE) {
        int fd =
            store_open(PLACE_VOLATILE, SHELF_RUNS, record->id.text, O_RDWR | O_APPEND | O_CREAT);
        if (fd >= 0) {
            record->fd = fd;
            record->place = PLACE_VOLATILE;
            ok = lines_append(fd, line);
        }
    }
    json_decref(line);
    return ok;
}

void record_close(struct record *record)
{
    if (record->fd != record->lock_fd)
        close(record->fd);
    close(record->lock_fd);
    record->fd = record->lock_fd = -1;
}

static FILE *open_part(enum place place, const struct runid *id)
{
    int fd = store_open(place, SHELF_RUNS, id->text, O_RDONLY);
    return fd < 0 ? NULL : fdopen(fd, "r");
}

static off_t size_of(FILE *part)
{
    struct stat status;
    return part && fstat(fileno(part), &status) == 0 ? status.st_size : 0;
}

static void go_on_to_volatile(struct record_reader *reader)
{
    off_t durable_size = size_of(reader->file);
    if (reader->file)
        fclose(reader->file);
    reader->file = reader->volatile_part;
    reader->volatile_part = NULL;
    if (reader->offset < durable_size)
        reader->offset = durable_size;
    fseeko(reader->file, reader->offset - durable_size, SEEK_SET);
}

void record_read_from(struct record_reader *reader, const struct runid *id, off_t offset)
{
    /* In this order: once the second part exists, the first no longer grows. */
    *reader = (struct record_reader){.offset = offset};
    reader->volatile_part = open_part(PLACE_VOLATILE, id);
    reader->file = open_part(PLACE_DURABLE, id);
    if (reader->file && offset && fseeko(reader->file, offset, SEEK_SET) != 0)
        fseeko(reader->file, 0, SEEK_END);
}

static bool read_line(struct record_reader *reader)
{
    ssize_t length = reader->file ? getline(&reader->line, &reader->capacity, reader->file) : 0;
    if (length <= 0 || reader->line[length - 1] != '\n')
        return false;
    reader->length = (size_t)length;
    reader->offset += length;
    return true;
}

bool record_read(struct record_reader *reader)
{
    if (read_line(reader))
        return true;
    if (!reader->volatile_part)
        return false;
    go_on_to_volatile(reader);
    return read_line(reader);
}

json_t *record_parse_line(const struct record_reader *reader)
{
    struct error ignored;
    return wire_parse(reader->line, reader->length, &ignored);
}

void record_read_done(struct record_reader *reader)
{
    if (reader->file)
        fclose(reader->file);
    if (reader->volatile_part)
        fclose(reader->volatile_part);
    free(reader->line);
    *reader = (struct record_reader){0};
}

json_t *record_summary(const struct runid *id)
{
    json_t *summary = json_object();
    struct record_reader reader;
    record_read_from(&reader, id, 0);
    while (record_read(&reader)) {
        json_t *line =
            text_starts(reader.line, RECORD_OUTPUT_START) ? NULL : record_parse_line(&reader);
        if (wire_text(line, "type"))
            json_object_set(summary, wire_text(line, "type"), line);
        json_decref(line);
    }
    record_read_done(&reader);
    return summary;
}

json_t *record_result(const struct runid *id, off_t *size)
{
    json_t *result = NULL;
    struct record_reader reader;
    record_read_from(&reader, id, 0);
    while (!result && record_read(&reader))
        if (text_starts(reader.line, RESULT_START))
            result = record_parse_line(&reader);
    *size = reader.offset;
    record_read_done(&reader);
    return result;
}
