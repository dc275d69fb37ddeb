/* Quoting: commands split into words, comma lists, and words made safe to paste into a shell. */
#pragma once

#include <stdbool.h>

#include "common/base/buffer.h"
#include "common/base/error.h"
#include "common/base/strlist.h"

/* Splits at blanks with a shell's quotes and backslashes, and expands nothing. */
bool words_split(const char *text, struct strlist *words, struct error *error);
/* The first unquoted character that would make a shell chain or redirect commands, or NUL. */
char words_find_operator(const char *text);
/*
 * Splits at commas. An item with a blank or a comma must be quoted, so a forgotten comma is an
 * error and never one odd name.
 */
bool words_split_list(const char *text, struct strlist *items, struct error *error);
/* A heap copy without the one pair of quotes that may enclose all of `text`. */
char *words_unquote(const char *text);
/* Adds `word` so that a shell reads it back as that one word. */
void words_quote(struct buffer *out, const char *word);
