#include "trigger/report/machine.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/files.h"
#include "common/protocol/wire.h"
#include "trigger/report/wording.h"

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
    console_flush(CHANNEL_OUT, &out);
}

static json_t *line_about(const char *type, const struct jobid *job)
{
    return json_pack("{s:s,s:s?}", "type", type, "job", job ? job->text : NULL);
}

/* Piece by piece, as the whole may be large and its escaped form six times that. */
static void add_output(struct buffer *out, const struct tape *tape)
{
    if (!tape->length)
        return;
    for (struct tape_reader reader = {.tape = tape}; tape_read(&reader);) {
        add_inside(out, wire_string(reader.piece, reader.length));
        if (out->length >= FLUSH_AT)
            console_flush(CHANNEL_OUT, out);
    }
}

void machine_print_result(const struct jobid *job, const char *host, const struct result *result)
{
    json_t *line = line_about("result", job);
    wire_set_text(line, "host", host);
    result_to_json(result, line);
    if (result->info)
        json_object_set(line, "info", result->info);
    if (result->hold)
        json_object_set(line, "hold", result->hold);
    struct buffer out = {0};
    buffer_add_char(&out, '{');
    add_inside(&out, line);
    for (int channel = 0; channel < CHANNEL_COUNT; channel++) {
        buffer_printf(&out, ",\"%s\":\"", channel_names[channel]);
        add_output(&out, &result->output[channel]);
        buffer_add_char(&out, '"');
    }
    buffer_add_text(&out, "}\n");
    console_flush(CHANNEL_OUT, &out);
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
static bool knows_output(const struct result *result)
{
    if (result->output[CHANNEL_OUT].length || result->output[CHANNEL_ERR].length)
        return true;
    bool ran = result->outcome == OUTCOME_OK || result->outcome == OUTCOME_CHANGED ||
               result->has_exit_code;
    return ran && !result->truncated;
}

static bool save(const char *path, const struct tape *tape, bool replace, struct error *error)
{
    int fd =
        open(path, O_WRONLY | O_CREAT | (replace ? O_TRUNC : 0) | O_NOFOLLOW | O_CLOEXEC, 0666);
    bool ok = fd >= 0;
    for (struct tape_reader reader = {.tape = tape}; ok && tape_read(&reader);)
        ok = file_write_all(fd, reader.piece, reader.length);
    if (fd >= 0 && close(fd) != 0)
        ok = false;
    return ok || error_errno(error, "cannot write %s", path);
}

bool machine_save_output(const char *directory, const char *host, const struct result *result,
                         struct error *error)
{
    bool ok = true;
    for (int channel = 0; ok && channel < CHANNEL_COUNT; channel++) {
        char *path = xasprintf("%s/%s.%s", directory, host, channel_names[channel]);
        ok = save(path, &result->output[channel], knows_output(result), error);
        free(path);
    }
    return ok;
}
