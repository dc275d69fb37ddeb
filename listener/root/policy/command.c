#include "listener/root/policy/command.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "listener/root/policy/names.h"

/* One piece of a word: plain text, or the name in a placeholder. */
struct piece {
    const char *text;
    size_t length;
    char name[NAME_LENGTH_MAX + 1]; /* empty for plain text */
};

static size_t placeholder_length(const char *at)
{
    if (at[0] != '{' || !at[1] || !strchr(TEXT_ALNUM, at[1]) || strchr(TEXT_DIGITS, at[1]))
        return 0;
    size_t length = strspn(at + 1, TEXT_ALNUM "_-");
    return at[1 + length] == '}' && length <= NAME_LENGTH_MAX ? length + 2 : 0;
}

/* Reads the piece at `at`, and returns where the next starts. */
static const char *next_piece(const char *at, struct piece *piece)
{
    *piece = (struct piece){.text = at, .length = 1};
    size_t inner = placeholder_length(at + 1);
    if (at[0] == '{' && inner && at[1 + inner] == '}') {
        *piece = (struct piece){.text = at + 1, .length = inner};
        return at + inner + 2;
    }
    if (at[0] == '$' && inner) {
        piece->length += inner; /* a shell's variable */
    } else if (placeholder_length(at)) {
        piece->length = placeholder_length(at);
        memcpy(piece->name, at + 1, piece->length - 2);
        text_lower(piece->name);
    }
    return at + piece->length;
}

static bool has_param(const char *word)
{
    struct piece piece;
    while (*word) {
        word = next_piece(word, &piece);
        if (piece.name[0] && strcmp(piece.name, ACTION_LOCK_PLACEHOLDER) != 0)
            return true;
    }
    return false;
}

static bool check_placeholder(const struct action *action, const char *name, struct error *error)
{
    if (strcmp(name, ACTION_LOCK_PLACEHOLDER) == 0)
        return action->lock_file || error_set(error, "{%s} needs the key lock_file", name);
    return action_param(action, name) ||
           error_set(error, "{%s} needs a param.%s; write {{%s}} to keep the braces", name, name,
                     name);
}

bool command_check(const struct action *action, bool *names_lock_file, struct error *error)
{
    if (has_param(action->command.items[0]))
        return error_set(error, "a parameter cannot choose the program");
    for (size_t i = 1; i < action->command.count; i++) {
        struct piece piece;
        for (const char *at = action->command.items[i]; *at;) {
            at = next_piece(at, &piece);
            if (piece.name[0] && !check_placeholder(action, piece.name, error))
                return false;
            if (strcmp(piece.name, ACTION_LOCK_PLACEHOLDER) == 0)
                *names_lock_file = true;
        }
    }
    return true;
}

static bool build_word(const char *template, const struct strmap *values, const char *lock_file,
                       struct strlist *words, struct error *error)
{
    struct buffer word = {0};
    struct piece piece;
    char leader[NAME_LENGTH_MAX + 1] = ""; /* the last parameter to come before any text */
    bool absent = false;
    for (const char *at = template; *at;) {
        at = next_piece(at, &piece);
        if (!piece.name[0]) {
            buffer_add(&word, piece.text, piece.length);
            continue;
        }
        bool is_lock = strcmp(piece.name, ACTION_LOCK_PLACEHOLDER) == 0;
        const char *value = is_lock ? lock_file : strmap_get(values, piece.name);
        if (!word.length)
            memcpy(leader, piece.name, sizeof leader);
        absent = absent || !value;
        buffer_add_text(&word, value ? value : "");
    }
    bool ok =
        absent || !leader[0] || buffer_text(&word)[0] != '-' ||
        error_set(error, "%s may not start with \"-\", which would make it an option", leader);
    if (ok && !absent)
        strlist_take(words, buffer_take(&word));
    buffer_free(&word);
    return ok;
}

bool command_build(const struct action *action, const struct strmap *values, const char *lock_file,
                   struct strlist *words, struct error *error)
{
    for (size_t i = 0; i < action->command.count; i++)
        if (!build_word(action->command.items[i], values, lock_file, words, error))
            return false;
    return true;
}

static bool is_one_of(const char *program, const char *const *names)
{
    const char *slash = strrchr(program, '/');
    for (; *names; names++)
        if (text_glob(*names, slash ? slash + 1 : program, false))
            return true;
    return false;
}

static const char *const shells[] = {"sh", "bash", "dash", "ksh", "zsh", "su", "runuser", NULL};

bool command_feeds_shell(const struct action *action)
{
    bool in_shell = false;
    for (size_t i = 0; i + 1 < action->command.count; i++) {
        const char *word = action->command.items[i];
        in_shell = in_shell || is_one_of(word, shells);
        if (in_shell && text_glob("-*c", word, false) && has_param(action->command.items[i + 1]))
            return true;
    }
    return false;
}

const char *command_script(const char *path, const struct strlist *words)
{
    static const char *const others[] = {"python*", "perl*", "ruby*", NULL};
    size_t at = 1;
    for (; at < words->count && is_one_of(path, (const char *const[]){"env", NULL}); at++)
        if (!strchr(words->items[at], '=') && words->items[at][0] != '-')
            path = words->items[at];
    bool is_shell = is_one_of(path, shells);
    if (!is_shell && !is_one_of(path, others))
        return NULL;
    for (; at < words->count && words->items[at][0] == '-'; at++) {
        const char *option = words->items[at];
        char last = option[strlen(option) - 1];
        const char *inlines = is_shell ? strchr(option, 'c') : strchr("cem", last);
        if (option[1] != '-' && inlines)
            return NULL;
        at += is_shell && option[1] != '-' && last == 'o'; /* -o pipefail */
    }
    return at < words->count ? words->items[at] : NULL;
}
