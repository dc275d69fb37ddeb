#include "trigger/output/machine.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "trigger/output/wording.h"

#define FLUSH_AT ((size_t)64 << 10)

/* Takes over `value`, and adds it without its first and last characters. */
static void add_inside(struct buffer *out, json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    if (!text)
        abort(); /* only for want of memory */
    size_t length = strlen(text) - 2;
    const char *at = text + 1;
    for (const char *del; (del = memchr(at, 0x7f, length)); at = del + 1) {
        buffer_add(out, at, (size_t)(del - at));
        buffer_add_text(out, "\\u007F"); /* the one control that jansson lets through */
        length -= (size_t)(del - at) + 1;
    }
    buffer_add(out, at, length);
    free(text);
    json_decref(value);
}

void machine_print(json_t *line)
{
    struct buffer out = {0};
    buffer_add_char(&out, '{');
    add_inside(&out, line);
    buffer_add_text(&out, "}\n");
    console_flush(OUTPUT_STDOUT, &out);
}

static json_t *line_about(const char *type, const struct jobid *job)
{
    return json_pack("{s:s,s:s?}", "type", type, "job", job ? job->text : NULL);
}

/* Piece by piece, as the whole may be large and its escaped form six times that. */
static void add_output(struct buffer *out, const struct spool *spool)
{
    if (!spool->length)
        return;
    for (struct spool_reader reader = {.spool = spool}; spool_read(&reader);) {
        add_inside(out, wire_string(reader.piece, reader.length));
        if (out->length >= FLUSH_AT)
            console_flush(OUTPUT_STDOUT, out);
    }
}

static void add_events(struct buffer *out, const struct answer *answer)
{
    struct buffer packed = answer_events(answer);
    struct resource_event event;
    const char *separator = "";
    buffer_add_text(out, ",\"events\":[");
    for (size_t at = 0; event_unpack(&packed, &at, &event); separator = ",") {
        buffer_printf(out, "%s{", separator);
        add_inside(out, event_to_json(&event));
        buffer_add_char(out, '}');
        if (out->length >= FLUSH_AT)
            console_flush(OUTPUT_STDOUT, out);
    }
    buffer_add_char(out, ']');
    buffer_free(&packed);
}

void machine_print_result(const struct jobid *job, const char *host, const struct answer *answer)
{
    json_t *line = line_about("result", job);
    wire_set_text(line, "host", host);
    answer_to_json(answer, line);
    struct result described = {answer->result.outcome, .info = answer->result.info,
                               .hold = answer->result.hold};
    schema_write(result_fields, VARIANT(answer->op), &described, line);
    struct buffer out = {0};
    buffer_add_char(&out, '{');
    add_inside(&out, line);
    for (int stream = 0; stream < OUTPUT_STREAM_COUNT; stream++) {
        buffer_printf(&out, ",\"%s\":\"", output_stream_names[stream]);
        add_output(&out, &answer->output[stream]);
        buffer_add_char(&out, '"');
    }
    if (answer_has_events(answer))
        add_events(&out, answer);
    buffer_add_text(&out, "}\n");
    console_flush(OUTPUT_STDOUT, &out);
}

json_t *machine_counts(const size_t counts[OUTCOME_COUNT])
{
    json_t *object = json_object();
    for (size_t place = 0; place < OUTCOME_COUNT; place++) {
        enum outcome outcome = wording_order(place);
        if (counts[outcome])
            wire_set_number(object, outcome_name(outcome), (int64_t)counts[outcome]);
    }
    return object;
}

void machine_print_summary(const struct jobid *job, const size_t counts[OUTCOME_COUNT])
{
    json_t *line = line_about("summary", job);
    json_object_set_new(line, "counts", machine_counts(counts));
    machine_print(line);
}

/* No output may also mean that nothing ran, or that the node could not be asked for it. */
static bool knows_output(const struct answer *answer)
{
    if (answer->output[OUTPUT_STDOUT].length || answer->output[OUTPUT_STDERR].length)
        return true;
    bool ran = answer->result.outcome == OUTCOME_OK || answer->result.outcome == OUTCOME_CHANGED ||
               answer->result.exit_code.known;
    return ran && !answer->result.truncated;
}

static bool save(const char *path, const struct spool *spool, bool replace, struct error *error)
{
    int fd =
        open(path, O_WRONLY | O_CREAT | (replace ? O_TRUNC : 0) | O_NOFOLLOW | O_CLOEXEC, 0666);
    bool ok = fd >= 0;
    for (struct spool_reader reader = {.spool = spool}; ok && spool_read(&reader);)
        ok = file_write_all(fd, reader.piece, reader.length);
    if (fd >= 0 && close(fd) != 0)
        ok = false;
    return ok || error_errno(error, "cannot write %s", path);
}

bool machine_save_output(const char *directory, const char *host, const struct answer *answer,
                         struct error *error)
{
    bool ok = true;
    for (int stream = 0; ok && stream < OUTPUT_STREAM_COUNT; stream++) {
        char *path = xasprintf("%s/%s.%s", directory, host, output_stream_names[stream]);
        ok = save(path, &answer->output[stream], knows_output(answer), error);
        free(path);
    }
    return ok;
}
