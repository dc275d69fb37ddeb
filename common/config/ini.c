/*
 * inih, with a reader in front that keeps it from misreading. Left alone, inih parses the tail of
 * a long line as a new line, joins indented lines, cuts section names and hides empty sections.
 * So the reader deals with comments, continuations and headers, and inih splits the settings.
 */
#include "common/config/ini.h"

#include <ini.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/buffer.h"
#include "common/base/text.h"
#include "common/base/words.h"

#define NAME_CHARACTERS TEXT_ALNUM "._-"
#define KEY_LENGTH_MAX 100
#define SECTIONS_MAX 10000
#define ENTRIES_MAX 1000

struct reader {
    struct ini *ini;
    struct textfile *file;
    struct buffer setting; /* the whole of the line whose start inih was given */
    void *headers;         /* copies of the sections so far, for tsearch() */
    int line;
    bool at_semicolon; /* the last line read was cut at one */
    bool failed;
    struct error *error;
};

static char *next_content(struct reader *reader)
{
    for (char *line; (line = textfile_next(reader->file));) {
        reader->at_semicolon = *textfile_find_comment(line) == ';';
        line = textfile_uncomment(line);
        if (*line)
            return line;
    }
    return NULL;
}

/* Reports what is already in the error at the current line. */
static bool refuse(struct reader *reader)
{
    reader->failed = true;
    return error_at(reader->error, reader->ini->file, reader->line, "%s", reader->error->text);
}

static int compare_headers(const void *a, const void *b)
{
    const struct ini_section *one = a;
    const struct ini_section *other = b;
    int order = strcmp(one->kind, other->kind);
    return order ? order : strcmp(one->name, other->name);
}

static bool add_section(struct reader *reader, const char *kind, const char *name)
{
    struct ini *ini = reader->ini;
    if (ini->section_count == SECTIONS_MAX)
        return error_set(reader->error, "more than %d sections", SECTIONS_MAX);
    struct ini_section *section = ARRAY_PUSH(ini->sections, ini->section_count);
    *section = (struct ini_section){
        .kind = xstrdup(kind), .name = xstrdup(name), .line = reader->line, .file = ini->file};
    struct ini_section *copy = xcalloc(1, sizeof *copy);
    *copy = *section;
    struct ini_section **first = tsearch(copy, &reader->headers, compare_headers);
    if (!first)
        abort(); /* only for want of memory */
    if (*first == copy)
        return true;
    free(copy);
    return error_set(reader->error, "[%s%s%s] is already on line %d", kind, *name ? " " : "", name,
                     (*first)->line);
}

static bool read_header(struct reader *reader, char *line)
{
    char *end = strchr(line, ']');
    if (!textfile_check_typing(line, reader->error))
        return false;
    if (!end || end[1])
        return error_set(reader->error,
                         end ? "unexpected text after \"]\"" : "the section lacks its \"]\"");
    *end = '\0';
    struct strlist words = {0};
    bool ok = words_split(text_lower(line + 1), &words, reader->error);
    if (ok &&
        (words.count < 1 || words.count > 2 || !text_made_of(words.items[0], NAME_CHARACTERS) ||
         !text_made_of(words.items[words.count - 1], NAME_CHARACTERS)))
        ok = error_set(reader->error, "a section is [kind] or [kind name], in letters, digits, "
                                      "\".\", \"_\" and \"-\"");
    ok = ok && add_section(reader, words.items[0], words.count == 2 ? words.items[1] : "");
    strlist_free(&words);
    return ok;
}

/* Whether a line that follows a comma is really the next header or setting. */
static bool starts_anew(const char *line)
{
    if (line[0] == '[')
        return !strchr(line, ':'); /* not an IPv6 address */
    size_t length = strspn(line, NAME_CHARACTERS);
    bool is_role =
        length == strlen("pp_auth_role") && strncasecmp(line, "pp_auth_role", length) == 0;
    return !is_role && line[length + strspn(line + length, " \t")] == '=';
}

static bool read_setting(struct reader *reader, const char *line)
{
    buffer_free(&reader->setting);
    buffer_add_text(&reader->setting, line);
    while (text_ends(line, ",")) {
        int comma_line = reader->file->line;
        line = next_content(reader);
        if (!line || starts_anew(line)) {
            reader->line = comma_line;
            return error_set(reader->error, "the list ends with a comma, but no item follows");
        }
        buffer_printf(&reader->setting, " %s", line);
    }
    char *key = xstrndup(reader->setting.data, strcspn(reader->setting.data, "="));
    bool has_value = strlen(key) < reader->setting.length;
    bool ok = textfile_check_typing(key, reader->error);
    const char *trimmed = text_trim(key);
    if (ok &&
        (!has_value || !text_made_of(trimmed, NAME_CHARACTERS) || strlen(trimmed) > KEY_LENGTH_MAX))
        ok = error_set(reader->error,
                       "expected \"key = value\", not \"%.60s\" (a list goes on to the next line "
                       "only after a comma)",
                       reader->setting.data);
    if (ok) {
        /* Alignment may have pushed the "=" past what inih can hold. */
        char *tight = xasprintf("%s%s", trimmed, strchr(reader->setting.data, '='));
        buffer_free(&reader->setting);
        buffer_add_text(&reader->setting, tight);
        free(tight);
    }
    free(key);
    return ok;
}

static char *feed_inih(char *space, int size, void *context)
{
    struct reader *reader = context;
    for (char *line; !reader->failed && (line = next_content(reader));) {
        reader->line = reader->file->line;
        bool is_header = line[0] == '[';
        if (!(is_header ? read_header(reader, line) : read_setting(reader, line))) {
            refuse(reader);
        } else if (!is_header) {
            snprintf(space, (size_t)size, "%.*s\n", KEY_LENGTH_MAX + 1, reader->setting.data);
            return space;
        }
    }
    return NULL;
}

/* Letter case tells two keys apart only in a variable's name: env.no_proxy and env.NO_PROXY. */
static const struct ini_entry *find_twin(const struct ini_section *section, const char *key)
{
    size_t prefix = strlen("env.");
    if (strncasecmp(key, "env.", prefix) != 0)
        return ini_find(section, key);
    for (size_t i = 0; i < section->entry_count; i++)
        if (text_starts(section->entries[i].key, "env.") &&
            strcmp(section->entries[i].key + prefix, key + prefix) == 0)
            return &section->entries[i];
    return NULL;
}

static bool add_entry(struct reader *reader, const char *key, const char *value)
{
    if (!reader->ini->section_count)
        return error_set(reader->error, "\"%s\" comes before any [section]", key);
    struct ini_section *section = &reader->ini->sections[reader->ini->section_count - 1];
    const struct ini_entry *earlier = find_twin(section, key);
    if (earlier)
        return error_set(reader->error, "\"%s\" is already set on line %d", key, earlier->line);
    if (section->entry_count == ENTRIES_MAX)
        return error_set(reader->error, "more than %d keys in one section", ENTRIES_MAX);
    if (!text_is_utf8(value, strlen(value)))
        return error_set(reader->error, "the value is not UTF-8; save the file as UTF-8");
    size_t stem = strcspn(key, ".");
    char *lowered = text_lower(xstrndup(key, stem));
    *ARRAY_PUSH(section->entries, section->entry_count) =
        (struct ini_entry){.key = xasprintf("%s%s", lowered, key + stem),
                           .value = xstrdup(value),
                           .line = reader->line,
                           .at_semicolon = reader->at_semicolon};
    free(lowered);
    return true;
}

static int take_from_inih(void *context, const char *section UNUSED, const char *key,
                          const char *cut_value UNUSED)
{
    struct reader *reader = context;
    const char *value = text_trim(reader->setting.data + strlen(key) + 1);
    return add_entry(reader, key, value) || refuse(reader);
}

bool ini_read(struct ini *ini, struct textfile *file, struct error *error)
{
    *ini = (struct ini){.file = xstrdup(file->name)};
    struct reader reader = {.ini = ini, .file = file, .error = error};
    if (ini_parse_stream(feed_inih, &reader, take_from_inih, &reader) != 0 && !reader.failed) {
        error_set(error, "expected \"key = value\"");
        refuse(&reader);
    }
    buffer_free(&reader.setting);
    tdestroy(reader.headers, free);
    if (reader.failed)
        ini_free(ini);
    return !reader.failed;
}

bool ini_load(struct ini *ini, const char *path, struct error *error)
{
    struct textfile file;
    *ini = (struct ini){0};
    if (!textfile_open(&file, path, error))
        return false;
    bool ok = ini_read(ini, &file, error);
    textfile_close(&file);
    return ok;
}

const struct ini_entry *ini_find(const struct ini_section *section, const char *key)
{
    for (size_t i = 0; i < section->entry_count; i++)
        if (strcasecmp(section->entries[i].key, key) == 0)
            return &section->entries[i];
    return NULL;
}

bool ini_unknown_section(const struct ini_section *section, const char *const *kinds,
                         struct error *error)
{
    struct suggestion suggestion = {.word = section->kind};
    for (; *kinds; kinds++)
        text_suggest(&suggestion, *kinds);
    return error_at(error, section->file, section->line, "unknown section [%s%s%s]%s",
                    section->kind, *section->name ? " " : "", section->name, suggestion.text);
}

void ini_free(struct ini *ini)
{
    for (size_t i = 0; i < ini->section_count; i++) {
        struct ini_section *section = &ini->sections[i];
        for (size_t j = 0; j < section->entry_count; j++) {
            free(section->entries[j].key);
            free(section->entries[j].value);
        }
        free(section->entries);
        free(section->kind);
        free(section->name);
    }
    free(ini->sections);
    free(ini->file);
    *ini = (struct ini){0};
}
