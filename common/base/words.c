#include "common/base/words.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/textfile.h"

#define BLANKS " \t"

/* Adds the quotation that opens at `at`. Returns its closing quote, or NULL. */
static const char *take_quoted(const char *at, struct buffer *word)
{
    char quote = *at++;
    for (; *at && *at != quote; at++) {
        if (quote == '"' && *at == '\\' && at[1] && strchr("\"\\$`", at[1]))
            at++;
        buffer_add_char(word, *at);
    }
    return *at ? at : NULL;
}

static const char *take_word(const char *at, struct buffer *word, struct error *error)
{
    for (; *at && !strchr(BLANKS, *at); at++) {
        if (*at == '\'' || *at == '"') {
            char quote = *at;
            at = take_quoted(at, word);
            if (!at) {
                error_set(error, "the quote %c is never closed", quote);
                return NULL;
            }
        } else if (*at == '\\' && !*++at) {
            error_set(error, "a backslash ends the line; it does not continue it");
            return NULL;
        } else {
            buffer_add_char(word, *at);
        }
    }
    return at;
}

bool words_split(const char *text, struct strlist *words, struct error *error)
{
    for (text += strspn(text, BLANKS); *text; text += strspn(text, BLANKS)) {
        struct buffer word = {0};
        text = take_word(text, &word, error);
        if (!text) {
            buffer_free(&word);
            return false;
        }
        strlist_take(words, buffer_take(&word));
    }
    return true;
}

char words_find_operator(const char *text)
{
    struct buffer ignored = {0};
    while (text && *text && !strchr("&|;<>`", *text)) {
        if (*text == '\'' || *text == '"')
            text = take_quoted(text, &ignored);
        else if (*text == '\\' && text[1])
            text++;
        if (text)
            text++;
    }
    buffer_free(&ignored);
    return *(text ? text : "");
}

/* Returns what follows the item that starts at `at`, or NULL. */
static const char *take_item(const char *at, struct buffer *item, struct error *error)
{
    const char *start = at;
    for (; *at && *at != ',' && !strchr(BLANKS, *at); at++) {
        /* Quotes may enclose the item, or the value in pp_auth_role="on call". */
        bool opens = *at == '"' || (*at == '\'' && (at == start || at[-1] == '='));
        if (!opens) {
            buffer_add_char(item, *at);
        } else if (!(at = take_quoted(at, item))) {
            error_set(error, "the quote in %.60s is never closed", start);
            return NULL;
        }
    }
    at += strspn(at, BLANKS);
    if (*at && *at != ',')
        error_set(error, "a comma is missing after \"%s\" (quote an item that has a space)",
                  buffer_text(item));
    else if (!item->length)
        error_set(error, "the list has an empty item");
    else
        return at;
    return NULL;
}

bool words_split_list(const char *text, struct strlist *items, struct error *error)
{
    if (!textfile_check_typing(text, error))
        return false;
    text += strspn(text, BLANKS);
    for (bool more = *text; more; text += more) {
        struct buffer item = {0};
        text = take_item(text + strspn(text, BLANKS), &item, error);
        if (!text) {
            buffer_free(&item);
            return false;
        }
        strlist_take(items, buffer_take(&item));
        more = *text == ',';
    }
    return true;
}

char *words_unquote(const char *text)
{
    size_t length = strlen(text);
    if ((*text == '"' || *text == '\'') && strchr(text + 1, *text) == text + length - 1)
        return xstrndup(text + 1, length - 2);
    return xstrdup(text);
}

void words_quote(struct buffer *out, const char *word)
{
    if (text_made_of(word, TEXT_ALNUM "@%+=:,./_-")) {
        buffer_add_text(out, word);
        return;
    }
    buffer_add_char(out, '\'');
    for (; *word; word++) {
        if (*word == '\'')
            buffer_add_text(out, "'\\''");
        else
            buffer_add_char(out, *word);
    }
    buffer_add_char(out, '\'');
}
