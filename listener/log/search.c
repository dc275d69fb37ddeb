#include "listener/log/search.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/protocol/reply.h"
#include "common/protocol/wire.h"

/* A whole request, with every byte escaped. */
#define LINE_SIZE_MAX (8 * WIRE_REQUEST_MAX)

/* A result names no op. Only an action's has parameters; the others name their permission. */
static enum op op_of(const json_t *line)
{
    const char *event = wire_text(line, "event");
    if (!event || strcmp(event, LOG_RESULT) != 0)
        return op_find(wire_text(line, "op"));
    enum op named = op_find(wire_text(line, "action"));
    bool is_action = json_object_get(line, "params");
    return named == OP_HOLD || (named == OP_DISABLE && !is_action) ? named : OP_START;
}

static bool is_news(const json_t *line, enum op op)
{
    static const unsigned changing = VARIANT(OP_START) | VARIANT(OP_CANCEL) | VARIANT(OP_HOLD) |
                                     VARIANT(OP_RELEASE) | VARIANT(OP_CRL) | VARIANT(OP_DISABLE) |
                                     VARIANT(OP_ENABLE);
    /* A repeated request goes ahead with a note. A CRL is logged again with its outcome. */
    bool is_told_elsewhere =
        !wire_text(line, "outcome") && (wire_text(line, "message") || op == OP_CRL);
    return (changing & VARIANT(op)) && !is_told_elsewhere && !wire_flag(line, "dry_run") &&
           !wire_flag(line, "renew");
}

static bool is_wanted(const struct search *search, const json_t *line, enum op op)
{
    const char *caller = wire_text(line, "caller");
    const char *action = op == OP_START ? wire_text(line, "action") : op_names[op];
    return caller && action && (!search->by || strcasecmp(caller, search->by) == 0) &&
           (!search->action || strcasecmp(action, search->action) == 0);
}

static void add_reply(struct search *search, const json_t *line, enum op op)
{
    search->is_full =
        search->reply_count++ == SEARCH_REPLIES_MAX || search->reply_bytes > SEARCH_BYTES_MAX;
    if (search->is_full)
        return;
    struct reply reply = {.type = REPLY_LOG};
    schema_read(log_entry_fields, VARIANT_ALL, line, &reply.entry);
    free(reply.entry.op);
    reply.entry.op = xstrdup(op_names[op]);
    if (op != OP_START) {
        free(reply.entry.action);
        reply.entry.action = NULL;
    }
    struct buffer text = {0};
    reply_format(&text, &reply, OP_LOG);
    if (text.length <= WIRE_REPLY_MAX)
        buffer_add(&search->replies, text.data, text.length);
    else
        search->damaged_lines++;
    search->reply_bytes += text.length;
    buffer_free(&text);
    reply_free(&reply);
}

static void take_line(struct search *search)
{
    struct error ignored;
    json_t *line = wire_parse(buffer_text(&search->line), search->line.length, &ignored);
    const char *time = wire_text(line, "time");
    int64_t at = time ? log_time_parse(time) : 0;
    enum op op = op_of(line);
    search->sound_lines += at != 0;
    search->damaged_lines += !at;
    if (at && (!search->oldest_at || at < search->oldest_at))
        search->oldest_at = at;
    if (at && at >= search->since_at && is_news(line, op) && is_wanted(search, line, op))
        add_reply(search, line, op);
    json_decref(line);
}

void search_add(struct search *search, const char *bytes, size_t length)
{
    for (const char *end = bytes + length; bytes < end && !search->is_full;) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        if (search->line.length < LINE_SIZE_MAX)
            buffer_add(&search->line, bytes, (size_t)((newline ? newline : end) - bytes));
        if (!newline)
            return;
        if (search->line.length)
            take_line(search);
        buffer_free(&search->line);
        bytes = newline + 1;
    }
}

bool search_is_within_rubbish(const struct search *search)
{
    return search->line.length && search->line.data[0] != '{';
}

void search_end_file(struct search *search)
{
    buffer_free(&search->line);
}
