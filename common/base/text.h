/* Small things about strings, none of which depends on the locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/base/buffer.h"

#define TEXT_DIGITS "0123456789"
#define TEXT_LOWER "abcdefghijklmnopqrstuvwxyz"
#define TEXT_ALNUM TEXT_DIGITS TEXT_LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);
/* Whether `text` is non-empty and made of those characters alone. */
bool text_made_of(const char *text, const char *characters);
/* Both work in place. */
char *text_trim(char *text);
char *text_lower(char *text);
/* `*` stands for any run of characters; nothing else is special. */
bool text_glob(const char *pattern, const char *text, bool ignore_case);

/* The length of the UTF-8 character at the start of `bytes`, or 0 if there is no valid one. */
size_t text_decode(const char *bytes, size_t length, uint32_t *character);
/* How much of the text can be taken without cutting a character in two. */
size_t text_whole_characters(const char *bytes, size_t length);
bool text_is_utf8(const char *bytes, size_t length);
/* Valid UTF-8 on one line, with nothing that text_escape() would change. */
bool text_is_plain(const char *text);
/*
 * Adds bytes from a stranger in a form that a terminal or a log only shows: control characters,
 * direction overrides and broken UTF-8 become \x1b or \u202e. Those in `keep`, such as "\n\t",
 * pass.
 */
void text_escape(struct buffer *out, const char *bytes, size_t length, const char *keep);

/* Finds what a mistyped word was meant to be: start from {.word = typed}, then offer each name. */
struct suggestion {
    const char *word;
    size_t distance;
    char text[160]; /* ` (did you mean "actions"?)`, or empty */
};
void text_suggest(struct suggestion *suggestion, const char *candidate);
