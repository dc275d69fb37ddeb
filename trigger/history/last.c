/*
 * The note is one line of JSON in `.last`. It names the job that was the newest when it was
 * written, and so lapses by itself when a newer one is recorded, by whichever version of rouse.
 */
#include "trigger/history/last.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "trigger/history/history.h"

#define NOTE_NAME ".last"
#define NOTE_SIZE_MAX 1024

struct note {
    struct jobid newest;
    struct last last;
};

static const struct field note_fields[] = {
    {"newest", FIELD(struct note, newest), .type = FIELD_CHARS},
    {"job", FIELD(struct note, last.job), .type = FIELD_CHARS},
    {"command", FIELD(struct note, last.command), .type = FIELD_CHARS},
    {0},
};

static struct jobid newest_among(const char *state_dir, size_t most)
{
    struct jobid newest = {0};
    struct strlist ids = {0};
    history_list(state_dir, most, &ids);
    for (size_t i = ids.count; i-- && !newest.text[0];) {
        struct header header = history_header(state_dir, ids.items[i]);
        if (!header.from_hook)
            jobid_parse(ids.items[i], &newest);
        header_free(&header);
    }
    strlist_free(&ids);
    return newest;
}

static struct note read_note(const char *state_dir)
{
    struct jobid newest = newest_among(state_dir, 1);
    if (!newest.text[0])
        newest = newest_among(state_dir, SIZE_MAX);
    char *path = history_path(state_dir, NOTE_NAME);
    struct buffer text = {0};
    struct error unused;
    struct note note = {0};
    json_t *line = file_read(path, NOTE_SIZE_MAX, &text, &unused)
                       ? wire_parse(buffer_text(&text), text.length, &unused)
                       : NULL;
    schema_read(note_fields, VARIANT_ALL, line, &note);
    json_decref(line);
    buffer_free(&text);
    free(path);
    bool names_job = !note.last.job.text[0] || jobid_parse(note.last.job.text, &note.last.job);
    if (jobid_equal(&note.newest, &newest) && names_job)
        return note;
    return (struct note){newest, {.job = newest}};
}

struct last last_find(const char *state_dir)
{
    return read_note(state_dir).last;
}

void last_note(const char *state_dir, const char *command, const struct jobid *job)
{
    struct note note = read_note(state_dir);
    if (job)
        note.last.job = *job;
    snprintf(note.last.command, sizeof note.last.command, "%s", job ? "" : command);
    json_t *line = json_object();
    struct buffer text = {0};
    schema_write(note_fields, VARIANT_ALL, &note, line);
    wire_format(&text, line);
    char *path = history_path(state_dir, NOTE_NAME);
    struct error unused; /* with no directory there is no job that `last` could wrongly mean */
    file_replace(path, text.data, text.length, 0600, FILE_CACHED, &unused);
    free(path);
    buffer_free(&text);
    json_decref(line);
}
