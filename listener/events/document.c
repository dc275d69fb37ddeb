#include "listener/events/document.h"

#include <resolv.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

/* libyaml takes time that grows with the square of the depth. */
#define DEPTH_MAX 100
#define KEY_MAX 64

static int read_input(void *context, unsigned char *bytes, size_t size, size_t *got)
{
    const struct source *source = context;
    ssize_t length = source->read(source->context, bytes, size);
    *got = length > 0 ? (size_t)length : 0;
    return length >= 0;
}

static void fail(struct document *document, const char *problem)
{
    document->failed = true;
    error_set(&document->error, "line %zu: %s", document->parser.mark.line + 1, problem);
    yaml_event_delete(&document->next);
}

static void advance(struct document *document)
{
    if (document->failed)
        return;
    yaml_event_type_t type = document->next.type;
    document->depth += type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
    document->depth -= type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT;
    yaml_event_delete(&document->next);
    if (document->depth > DEPTH_MAX)
        fail(document, "it is nested too deeply");
    else if (!yaml_parser_parse(&document->parser, &document->next))
        fail(document, document->parser.problem ? document->parser.problem : "a value is too long");
    else if (document->next.type == YAML_STREAM_END_EVENT)
        fail(document, "it is empty");
}

void document_open(struct document *document, struct source source)
{
    *document = (struct document){.source = source};
    if (!yaml_parser_initialize(&document->parser))
        abort(); /* only for want of memory */
    yaml_parser_set_input(&document->parser, read_input, &document->source);
    /* Past the start of the stream, and that of the document. */
    for (int i = 0; i < 3; i++)
        advance(document);
}

void document_close(struct document *document)
{
    yaml_event_delete(&document->next);
    yaml_parser_delete(&document->parser);
}

void document_skip(struct document *document)
{
    int depth = document->depth;
    do
        advance(document);
    while (!document->failed && document->depth > depth);
}

static bool enter(struct document *document, yaml_event_type_t start)
{
    bool fits = document->next.type == start;
    if (fits)
        advance(document);
    else
        document_skip(document);
    return fits;
}

bool document_enter_mapping(struct document *document)
{
    return enter(document, YAML_MAPPING_START_EVENT);
}

bool document_enter_sequence(struct document *document)
{
    return enter(document, YAML_SEQUENCE_START_EVENT);
}

bool document_has_more(struct document *document)
{
    yaml_event_type_t type = document->next.type;
    if (type != YAML_MAPPING_END_EVENT && type != YAML_SEQUENCE_END_EVENT)
        return !document->failed;
    advance(document);
    return false;
}

static char *copy_text(const char *bytes, size_t length, size_t most)
{
    if (length > most)
        length = most;
    char *text = memcpy(xcalloc(length + 1, 1), bytes, length);
    for (char *nul = text; (nul = memchr(nul, '\0', length - (size_t)(nul - text)));)
        *nul = ' ';
    return text;
}

static char *scalar_text(const yaml_event_t *event, size_t most)
{
    const char *value = (const char *)event->data.scalar.value;
    const char *tag = (const char *)event->data.scalar.tag;
    size_t length = event->data.scalar.length;
    if (!length && event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE)
        return NULL;
    if (!tag || !text_ends(tag, "binary"))
        return copy_text(value, length, most);
    unsigned char *decoded = xcalloc(length, 1);
    int size = b64_pton(value, decoded, length);
    char *text = size < 0 ? NULL : copy_text((const char *)decoded, (size_t)size, most);
    free(decoded);
    return text;
}

char *document_text(struct document *document, size_t most)
{
    bool is_scalar = document->next.type == YAML_SCALAR_EVENT;
    char *text = is_scalar ? scalar_text(&document->next, most) : NULL;
    document_skip(document);
    return text;
}

char *document_next_key(struct document *document, const struct wanted *wanted)
{
    while (document_has_more(document)) {
        char *key = document_text(document, KEY_MAX);
        if (!key)
            return xstrdup("");
        const struct wanted *found = wanted;
        while (found->key && strcmp(found->key, key) != 0)
            found++;
        if (!found->key)
            return key;
        free(key);
        free(*found->text);
        *found->text = document_text(document, found->most);
    }
    return NULL;
}

void document_read_mapping(struct document *document, const struct wanted *wanted)
{
    if (!document_enter_mapping(document))
        return;
    for (char *key; (key = document_next_key(document, wanted)); free(key))
        document_skip(document);
}

void document_free_wanted(const struct wanted *wanted)
{
    for (; wanted->key; wanted++)
        free(*wanted->text);
}
