#include "trigger/cli/options.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

const struct command *command_find(const struct command *table, const char *name,
                                   struct error *error)
{
    struct suggestion suggestion = {.word = name};
    for (const struct command *command = table; command->name; command++)
        if (strcmp(command->name, name) == 0)
            return command;
    for (const struct command *command = table; command->name; command++)
        text_suggest(&suggestion, command->name);
    error_set(error, "unknown command \"%s\"%s", name, suggestion.text);
    return NULL;
}

static bool names(const struct flag_row *row, const char *word)
{
    if (word[1] != '-')
        return row->letter && word[1] == *row->letter;
    size_t length = strcspn(word + 2, "=");
    return strlen(row->name) == length && strncmp(word + 2, row->name, length) == 0;
}

int options_find_flag(const struct command *command, const char *word)
{
    for (int flag = 0; command && flag < FLAG_COUNT; flag++)
        if (command->flags[flag] && names(&flag_table[flag], word))
            return flag;
    /* Backwards, so that -c before "kick" is still the configuration. */
    for (int flag = FLAG_COUNT - 1; flag >= 0; flag--)
        if (names(&flag_table[flag], word))
            return flag;
    return -1;
}

static bool refuse_flag(const struct command *command, const char *word, struct error *error)
{
    char *typed = xstrndup(word, strcspn(word, "="));
    struct suggestion suggestion = {.word = typed};
    for (int flag = 0; strlen(typed) > 2 && flag < FLAG_COUNT; flag++) {
        if (command && !command->flags[flag])
            continue;
        char *spelt = xasprintf("--%s", flag_table[flag].name);
        text_suggest(&suggestion, spelt);
        free(spelt);
    }
    error_set(error, "unknown option %s%s", typed, suggestion.text);
    free(typed);
    return false;
}

static bool set_flag(struct options *options, enum flag flag, const char *value,
                     struct error *error)
{
    const struct flag_row *row = &flag_table[flag];
    if (row->check && !row->check(value, error))
        return error_set(error, "--%s: %s", row->name, error->text);
    if (!row->repeats)
        strlist_free(&options->given[flag]);
    strlist_add(&options->given[flag], value);
    return true;
}

static bool is_flag(const char *word)
{
    return word[0] == '-' && (word[1] == '-' || strlen(word) == 2) &&
           options_find_flag(NULL, word) >= 0;
}

/* `attached` is the value within the flag's own word, or NULL. Advances `*at` past another. */
static bool take_value(struct options *options, int flag, const char *attached, char *const **at,
                       struct error *error)
{
    const struct flag_row *row = &flag_table[flag];
    if (attached)
        return set_flag(options, flag, attached, error);
    /* "--reason $UNSET" must not swallow a --dry-run or a -x. */
    const char *next = (*at)[1];
    if (!next || strcmp(next, "--") == 0 || is_flag(next))
        return error_set(error, "--%s needs a value: --%s %s", row->name, row->name, row->value);
    ++*at;
    return set_flag(options, flag, next, error);
}

static bool take_long(struct options *options, char *const **at, struct error *error)
{
    int flag = options_find_flag(options->command, **at);
    if (flag < 0)
        return refuse_flag(options->command, **at, error);
    const char *equals = strchr(**at, '=');
    if (flag_table[flag].value)
        return take_value(options, flag, equals ? equals + 1 : NULL, at, error);
    if (equals)
        return error_set(error, "--%s takes no value", flag_table[flag].name);
    return set_flag(options, flag, "", error);
}

/* "-y", "-p 10", "-p10" or "-fp10" */
static bool take_short(struct options *options, char *const **at, struct error *error)
{
    const char *word = **at;
    char *as_long = xasprintf("-%s", word);
    bool lacks_dash = options_find_flag(NULL, as_long) >= 0;
    free(as_long);
    if (lacks_dash)
        return error_set(error, "unknown option %s (did you mean \"-%s\"?)", word, word);
    for (const char *letter = word + 1; *letter; letter++) {
        int flag = options_find_flag(options->command, (char[]){'-', *letter, '\0'});
        if (flag < 0)
            return refuse_flag(options->command, word, error);
        if (flag_table[flag].value)
            return take_value(options, flag, letter[1] ? letter + 1 : NULL, at, error);
        if (!set_flag(options, flag, "", error))
            return false;
    }
    return true;
}

static bool take_word(struct options *options, const char *word, struct error *error)
{
    if (options->command)
        strlist_add(&options->words, word);
    else
        options->command = command_find(options->table, word, error);
    return options->command != NULL;
}

static bool check_together(const struct options *options, struct error *error)
{
    for (int flag = 0; options->command && flag < FLAG_COUNT; flag++)
        if (option_given(options, flag) && !options->command->flags[flag])
            return error_set(error, "--%s does not apply to \"%s\"", flag_table[flag].name,
                             options->command->name);
    if (option_given(options, FLAG_JSON) && option_given(options, FLAG_STREAM))
        return error_set(error, "--json and --stream both want stdout; choose one");
    if (option_given(options, FLAG_NOOP) && option_given(options, FLAG_NO_NOOP))
        return error_set(error, "--noop and --no-noop contradict each other");
    return true;
}

bool options_parse(struct options *options, char *const *arguments, struct error *error)
{
    bool flags_ended = false;
    for (char *const *at = arguments; *at; at++) {
        const char *word = *at;
        bool ok = true;
        if (flags_ended && options->command && options->command->runs_program)
            strlist_add(&options->program, word);
        else if (flags_ended || word[0] != '-' || !word[1])
            ok = take_word(options, word, error);
        else if (strcmp(word, "--") == 0)
            flags_ended = true;
        else
            ok = word[1] == '-' ? take_long(options, &at, error) : take_short(options, &at, error);
        if (!ok)
            return false;
    }
    if (flags_ended && options->command && options->command->runs_program &&
        !options->program.count)
        return error_set(error, "no command follows --");
    return check_together(options, error);
}

void options_free(struct options *options)
{
    strlist_free(&options->words);
    strlist_free(&options->program);
    for (int flag = 0; flag < FLAG_COUNT; flag++)
        strlist_free(&options->given[flag]);
}

bool option_given(const struct options *options, enum flag flag)
{
    return options->given[flag].count > 0;
}

const char *option_text(const struct options *options, enum flag flag)
{
    const struct strlist *given = &options->given[flag];
    return given->count ? given->items[given->count - 1] : options->defaults[flag];
}

int64_t option_span_ms(const struct options *options, enum flag flag, int64_t otherwise)
{
    const char *text = option_text(options, flag);
    struct error unused;
    int64_t span_ms;
    return text && units_duration(text, &span_ms, &unused) ? span_ms : otherwise;
}

int64_t option_number(const struct options *options, enum flag flag, int64_t otherwise)
{
    const char *text = option_text(options, flag);
    struct error unused;
    int64_t number;
    return text && units_number(text, 0, INT32_MAX, &number, &unused) ? number : otherwise;
}

bool option_share(const struct options *options, enum flag flag, struct share *share)
{
    const char *text = option_text(options, flag);
    struct error unused;
    return text && units_share(text, share, &unused);
}
