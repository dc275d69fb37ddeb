#include "trigger/output/digest.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "trigger/output/event_text.h"
#include "trigger/output/junit.h"
#include "trigger/output/markdown.h"
#include "trigger/output/wording.h"

/* For each host. */
#define EVENTS_TEXT_MAX ((size_t)64 << 10)
#define STREAM_TAIL_MAX ((size_t)8 << 10)

static const struct format {
    const char *suffix;
    void (*write)(FILE *out, const struct digest *digest);
} formats[] = {{".md", markdown_write}, {".xml", junit_write}};

struct report_file {
    const char *path;
    const struct format *format;
    FILE *out;
};

static const struct format *format_of(const char *path)
{
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < COUNT_OF(formats); i++)
        if (strcasecmp(dot, formats[i].suffix) == 0)
            return &formats[i];
    return NULL;
}

bool report_files_check_name(const char *path, struct error *error)
{
    return format_of(path) ||
           error_set(error, "\"%s\" ends neither in .md, for Markdown, nor in .xml, for JUnit",
                     path);
}

bool report_files_open(struct report_files *files, const struct strlist *paths, size_t host_count,
                       struct error *error)
{
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        if (!report_files_check_name(path, error))
            return false;
        FILE *out = fopen(path, "we");
        if (!out)
            return error_errno(error, "cannot write %s", path);
        *ARRAY_PUSH(files->items, files->count) = (struct report_file){path, format_of(path), out};
    }
    files->host_count = files->count ? host_count : 0;
    files->entries = xcalloc(files->host_count, sizeof *files->entries);
    return true;
}

static void add_event(struct buffer *text, const struct resource_event *event)
{
    struct buffer detail = {0};
    event_text_add_label(text, event, true);
    buffer_add_text(text, event->file ? "  " : "");
    event_text_add_place(text, event);
    buffer_add_char(text, '\n');
    event_text_add_detail(&detail, event, NULL);
    for (char *rest = detail.data, *line; (line = strsep(&rest, "\n")) && *line;)
        buffer_printf(text, "    %s\n", line);
    buffer_free(&detail);
}

/* Failures go first, so that the limit does not take them. */
static void add_events(struct buffer *text, const struct answer *answer)
{
    struct buffer packed = answer_events(answer);
    struct resource_event event;
    size_t left_out = 0;
    for (int failures = 1; failures >= 0; failures--) {
        for (size_t at = 0; event_unpack(&packed, &at, &event);) {
            if ((event.status == EVENT_FAILED) != failures)
                continue;
            if (text->length < EVENTS_TEXT_MAX)
                add_event(text, &event);
            else
                left_out++;
        }
    }
    if (left_out)
        buffer_printf(text, "[%zu event%s left out]\n", left_out, wording_plural(left_out));
    buffer_free(&packed);
}

static void add_tail(struct buffer *text, const struct spool *spool)
{
    struct spool_reader reader = {.spool = spool};
    size_t skipped = spool->length > STREAM_TAIL_MAX ? spool->length - STREAM_TAIL_MAX : 0;
    reader.offset = skipped;
    if (!spool_read(&reader))
        return;
    if (skipped)
        buffer_printf(text, "[%zu bytes left out]\n", skipped);
    text_escape(text, reader.piece, reader.length, "\n\t");
    buffer_add_text(text, reader.piece[reader.length - 1] == '\n' ? "" : "\n");
}

void report_files_add(struct report_files *files, const struct hosts *hosts, size_t host,
                      const struct answer *answer)
{
    if (!files->count)
        return;
    struct digest_host *entry = &files->entries[host];
    *entry = (struct digest_host){
        .outcome = answer->result.outcome,
        .duration_ms = answer->result.duration_ms.value,
        .cause = wording_cause(answer, hosts, host),
        .by_resource = answer_is_told_by_events(answer),
    };
    struct buffer text = {0};
    if (entry->by_resource)
        add_events(&text, answer);
    for (int stream = 0; !entry->by_resource && stream < OUTPUT_STREAM_COUNT; stream++)
        add_tail(&text, &answer->output[stream]);
    spool_add(&entry->text, text.data, text.length);
    spool_park(&entry->text);
    buffer_free(&text);
}

bool report_files_write(struct report_files *files, struct digest digest, struct error *error)
{
    bool ok = true;
    digest.entries = files->entries;
    for (size_t i = 0; i < files->count; i++) {
        struct report_file *file = &files->items[i];
        file->format->write(file->out, &digest);
        bool failed = ferror(file->out);
        if (fclose(file->out) != 0 || failed)
            ok = error_errno(error, "cannot write %s", file->path);
        file->out = NULL;
    }
    return ok;
}

void report_files_free(struct report_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        if (files->items[i].out)
            fclose(files->items[i].out);
    for (size_t host = 0; host < files->host_count; host++) {
        free(files->entries[host].cause);
        spool_free(&files->entries[host].text);
    }
    free(files->entries);
    free(files->items);
    *files = (struct report_files){0};
}
