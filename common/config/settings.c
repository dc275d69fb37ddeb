#include "common/config/settings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/strlist.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/base/words.h"

static void clear(const struct setting *setting, void *field)
{
    switch (setting->type) {
    case SETTING_TEXT:
    case SETTING_PATH:
    case SETTING_OFF_PATH:
        free(*(char **)field);
        *(char **)field = NULL;
        break;
    case SETTING_LIST:
    case SETTING_WORDS:
        strlist_free(field);
        break;
    default:
        break;
    }
}

static bool set_list(const struct setting *setting, const char *value, struct strlist *list,
                     struct error *error)
{
    if (!words_split_list(value, list, error))
        return false;
    if (list->count == 1 && strchr(list->items[0], ',')) {
        /* "Doe, Jo" in one pair of quotes may be one item or two. */
        if (!setting->comma_free)
            return error_set(error, "the quotes enclose the whole list; quote each item, or none");
        struct strlist whole = *list;
        *list = (struct strlist){0};
        bool ok = words_split_list(whole.items[0], list, error);
        strlist_free(&whole);
        if (!ok)
            return false;
    }
    for (size_t i = 0; setting->check && i < list->count; i++)
        if (!setting->check(list->items[i], error))
            return false;
    return true;
}

/* Outside quotes, a web page's no-break space or long dash would make another command. */
static bool set_words(const char *value, struct strlist *words, struct error *error)
{
    bool ok = words_split(value, words, error);
    for (const char *at = value; ok && *at;) {
        size_t length = strcspn(at, "\"'");
        char *bare = xstrndup(at, length);
        ok = textfile_check_typing(bare, error);
        free(bare);
        at += length;
        at = *at ? strchrnul(at + 1, *at) : at;
        at += *at != '\0';
    }
    return ok;
}

static bool set_scalar(const struct setting *setting, const char *file, const char *value,
                       void *field, struct error *error)
{
    if (!*value)
        return error_set(error, "the value is missing");
    if (setting->check && !setting->check(value, error))
        return false;
    switch (setting->type) {
    case SETTING_OFF_PATH:
    case SETTING_PATH:
        if (setting->type == SETTING_OFF_PATH && strcasecmp(value, SETTING_NONE) == 0)
            *(char **)field = xstrdup(SETTING_NONE);
        else
            *(char **)field = path_beside(file, value);
        return true;
    case SETTING_SWITCH:
        return units_switch(value, field, error);
    case SETTING_NUMBER:
        return units_number(value, setting->least, setting->most, field, error);
    case SETTING_DURATION:
        return units_duration(value, field, error) &&
               (*(int64_t *)field >= setting->least ||
                error_set(error, "must be at least %s", units_span(setting->least).text));
    case SETTING_SIZE:
        return units_size(value, field, error) &&
               (*(int64_t *)field >= setting->least ||
                error_set(error, "must be at least %" PRId64 " bytes", setting->least)) &&
               (!setting->most || *(int64_t *)field <= setting->most ||
                error_set(error, "must be at most %" PRId64 " bytes", setting->most));
    default:
        *(char **)field = xstrdup(value);
        return true;
    }
}

static bool set(const struct setting *setting, const char *file, const char *value, void *field,
                struct error *error)
{
    clear(setting, field);
    if (setting->type == SETTING_LIST)
        return set_list(setting, value, field, error);
    if (setting->type == SETTING_WORDS)
        return set_words(value, field, error);
    char *bare = words_unquote(value);
    bool ok = set_scalar(setting, file, bare, field, error);
    free(bare);
    return ok;
}

static const struct setting *find(const struct setting *table, const char *key)
{
    for (; table->key; table++) {
        if (table->type != SETTING_FAMILY ? strcmp(key, table->key) == 0
                                          : text_starts(key, table->key) && key[strlen(table->key)])
            return table;
    }
    return NULL;
}

static bool refuse_key(const struct setting *table, const struct ini_section *section,
                       const struct ini_entry *entry, struct error *error)
{
    struct suggestion suggestion = {.word = entry->key};
    const char *dot = strchr(entry->key, '.');
    for (; table->key; table++) {
        bool family = table->type == SETTING_FAMILY;
        char *candidate = xasprintf("%s%s", table->key, family && dot ? dot + 1 : "");
        if (strcmp(candidate, entry->key) != 0)
            text_suggest(&suggestion, candidate);
        free(candidate);
    }
    return error_at(error, section->file, entry->line, "unknown key \"%s\"%s", entry->key,
                    suggestion.text);
}

bool settings_apply(const struct setting *table, const struct ini_section *section, void *target,
                    struct error *error)
{
    for (size_t i = 0; i < section->entry_count; i++) {
        const struct ini_entry *entry = &section->entries[i];
        const struct setting *setting = find(table, entry->key);
        if (!setting)
            return refuse_key(table, section, entry, error);
        if (setting->type != SETTING_FAMILY &&
            !set(setting, section->file, entry->value, (char *)target + setting->offset, error))
            return error_at(error, section->file, entry->line, "%s: %s", entry->key, error->text);
    }
    return true;
}

void settings_free(const struct setting *table, void *target)
{
    for (; table->key; table++)
        clear(table, (char *)target + table->offset);
}
