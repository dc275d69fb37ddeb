#include "common/broker/nats.h"

#include <string.h>

#define LINE_END "\r\n"
#define LINE_END_LENGTH (sizeof LINE_END - 1)
#define NOBODY_STATUS "NATS/1.0 503"
/* HMSG subject sid [reply] header-size total-size */
#define WORDS_MAX 6

struct word {
    char *at;
    size_t length;
};

static bool is(struct word word, const char *text)
{
    return word.length == strlen(text) && memcmp(word.at, text, word.length) == 0;
}

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

/* Takes the first word off `line`. It is empty at the end. */
static struct word take_word(struct word *line)
{
    size_t length = 0;
    while (length < line->length && !is_blank(line->at[length]))
        length++;
    struct word word = {line->at, length};
    while (length < line->length && is_blank(line->at[length]))
        length++;
    *line = (struct word){line->at + length, line->length - length};
    return word;
}

static bool read_size(struct word word, size_t *size)
{
    *size = 0;
    for (size_t i = 0; i < word.length; i++) {
        if (word.at[i] < '0' || word.at[i] > '9')
            return false;
        *size = *size * 10 + (size_t)(word.at[i] - '0');
        if (*size > NATS_PAYLOAD_MAX)
            return false;
    }
    return true;
}

static enum nats_status broken(struct error *error, const char *what)
{
    error_set(error, "%s", what);
    return NATS_BROKEN;
}

static void discard(struct nats_reader *reader)
{
    size_t left = reader->in.length - reader->used;
    size_t count = left < reader->to_discard ? left : reader->to_discard;
    reader->used += count;
    reader->to_discard -= count;
}

/* `line_size` counts the line's end. The payload follows it. */
static enum nats_status read_message(struct nats_reader *reader, struct word arguments,
                                     bool has_headers, size_t line_size, struct nats_event *event,
                                     struct error *error)
{
    struct word words[WORDS_MAX];
    size_t count = 0, least = has_headers ? 4 : 3, size;
    while (arguments.length && count < WORDS_MAX)
        words[count++] = take_word(&arguments);
    if (count < least || count > least + 1 || !read_size(words[count - 1], &size))
        return broken(error, "a malformed message");

    const char *payload = reader->in.data + reader->used + line_size;
    bool kept = size <= NATS_PAYLOAD_KEPT_MAX;
    if (kept && reader->in.length - reader->used < line_size + size + LINE_END_LENGTH)
        return NATS_PARTIAL;
    if (kept && memcmp(payload + size, LINE_END, LINE_END_LENGTH) != 0)
        return broken(error, "a message that is not of the size it gave");
    bool nobody = kept && has_headers && size >= strlen(NOBODY_STATUS) &&
                  memcmp(payload, NOBODY_STATUS, strlen(NOBODY_STATUS)) == 0;
    words[0].at[words[0].length] = '\0';
    *event = (struct nats_event){
        .verb = nobody ? NATS_NOBODY : NATS_MESSAGE,
        .subject = strlen(words[0].at) == words[0].length ? words[0].at : "",
        .bytes = payload,
        .length = kept && !has_headers ? size : 0,
    };
    reader->to_discard = size + LINE_END_LENGTH;
    return NATS_WHOLE;
}

static enum nats_status read_line(struct nats_reader *reader, size_t line_size,
                                  struct nats_event *event, struct error *error)
{
    static const char *const verbs[] = {[NATS_INFO] = "INFO",
                                        [NATS_PING] = "PING",
                                        [NATS_PONG] = "PONG",
                                        [NATS_OK] = "+OK",
                                        [NATS_ERROR] = "-ERR"};
    struct word line = {reader->in.data + reader->used, line_size - 1};
    line.length -= line.length && line.at[line.length - 1] == '\r';
    struct word verb = take_word(&line);
    if (is(verb, "MSG") || is(verb, "HMSG"))
        return read_message(reader, line, is(verb, "HMSG"), line_size, event, error);
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (!verbs[i] || !is(verb, verbs[i]))
            continue;
        *event = (struct nats_event){(enum nats_verb)i, "", line.at, line.length};
        return NATS_WHOLE;
    }
    return broken(error, "a line that is not of the NATS protocol");
}

enum nats_status nats_next(struct nats_reader *reader, struct nats_event *event,
                           struct error *error)
{
    discard(reader);
    size_t left = reader->in.length - reader->used;
    const char *start = buffer_text(&reader->in) + reader->used;
    const char *newline = memchr(start + reader->scanned, '\n', left - reader->scanned);
    reader->scanned = newline ? (size_t)(newline - start) : left;
    if (reader->scanned >= NATS_LINE_MAX)
        return broken(error, "a line that is too long");
    enum nats_status status =
        newline ? read_line(reader, reader->scanned + 1, event, error) : NATS_PARTIAL;
    if (status == NATS_WHOLE) {
        reader->used += reader->scanned + 1;
        reader->scanned = 0;
    } else if (status == NATS_PARTIAL) {
        buffer_drop(&reader->in, reader->used);
        reader->used = 0;
        if (!reader->in.length)
            buffer_free(&reader->in);
    }
    return status;
}

void nats_feed(struct nats_reader *reader, const char *bytes, size_t length)
{
    buffer_add(&reader->in, bytes, length);
}

void nats_reader_free(struct nats_reader *reader)
{
    buffer_free(&reader->in);
    *reader = (struct nats_reader){0};
}
