/*
 * Walks a YAML document as libyaml parses it, without ever holding more than one scalar. The
 * document is distrusted. After a failure every call does nothing, so callers check once, at the
 * end.
 */
#pragma once

#include <yaml.h>

#include "listener/events/list.h"

struct document {
    yaml_parser_t parser;
    yaml_event_t next; /* the first that has not been consumed */
    struct source source;
    int depth;
    bool failed;
    struct error error;
};

/* Leaves it at the top value. It must not be moved while it is open. */
void document_open(struct document *document, struct source source);
void document_close(struct document *document);

/* Each of these consumes a value of another kind whole, and returns false or NULL for it. */
bool document_enter_mapping(struct document *document);
bool document_enter_sequence(struct document *document);
/* A heap copy of `most` bytes at most, with !binary decoded and NUL made a blank. NULL for null. */
char *document_text(struct document *document, size_t most);
void document_skip(struct document *document);

/* Within a mapping or a sequence: whether there is another item. At the end it steps out. */
bool document_has_more(struct document *document);

/* Where one scalar of a mapping goes. A table of these ends with {0}. */
struct wanted {
    const char *key;
    char **text;
    size_t most;
};
/*
 * Within a mapping: fills in what is wanted until it meets another key, and returns that, for the
 * caller to free and to consume its value. NULL at the end.
 */
char *document_next_key(struct document *document, const struct wanted *wanted);
/* Reads a whole mapping for its scalars. */
void document_read_mapping(struct document *document, const struct wanted *wanted);
/* Frees all that was filled in. */
void document_free_wanted(const struct wanted *wanted);
