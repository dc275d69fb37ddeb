#include "common/config/puppet_conf.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/textfile.h"

#define WORD TEXT_ALNUM "_"
#define EXPANSIONS_MAX 256

struct puppet_value *puppet_conf_find(const struct puppet_conf *conf, const char *name)
{
    struct puppet_value *setting = conf->first;
    while (setting && strcmp(setting->name, name) != 0)
        setting = setting->next;
    return setting;
}

void puppet_conf_set(struct puppet_conf *conf, const char *name, const char *value, enum rank rank,
                     int line)
{
    struct puppet_value *setting = puppet_conf_find(conf, name);
    if (rank <= (setting ? setting->rank : RANK_IGNORED))
        return;
    /* It hides the one that it overrules. */
    setting = xcalloc(1, sizeof *setting);
    *setting = (struct puppet_value){conf->first, xstrdup(name), xstrdup(value), rank, line};
    conf->first = setting;
}

void puppet_conf_free(struct puppet_conf *conf)
{
    for (struct puppet_value *next; conf->first; conf->first = next) {
        next = conf->first->next;
        free(conf->first->name);
        free(conf->first->value);
        free(conf->first);
    }
}

/* Drops the quotes, and a file's "{owner = service, mode = 0640}". */
static char *bare_value(char *value)
{
    value += *value == '"' || *value == '\'';
    if (text_ends(value, "\"") || text_ends(value, "'"))
        value[strlen(value) - 1] = '\0';
    for (char *open = value; (open = strchr(open, '{')); open++) {
        char *close = strchr(open, '}');
        if (close && memchr(open, '=', (size_t)(close - open))) {
            memmove(open, close + 1, strlen(close + 1) + 1);
            break;
        }
    }
    return text_trim(value);
}

static bool read_line(struct puppet_conf *conf, char *line, int number, enum rank *rank)
{
    if (!*line || *line == '#')
        return true;
    if (*line == '[' && strcmp(line + 1 + strspn(line + 1, WORD), "]") == 0) {
        *rank = strcmp(line, "[main]") == 0    ? RANK_MAIN
                : strcmp(line, "[agent]") == 0 ? RANK_AGENT
                                               : RANK_IGNORED;
        return true;
    }
    char *equals = strchr(line, '=');
    if (!equals)
        return false;
    *equals = '\0';
    if (!text_made_of(text_trim(line), WORD))
        return false;
    puppet_conf_set(conf, line, bare_value(text_trim(equals + 1)), *rank, number);
    return true;
}

bool puppet_conf_read(struct puppet_conf *conf, struct error *error)
{
    struct textfile file;
    if (!textfile_open_regular(&file, conf->file, error))
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES;
    enum rank rank = RANK_MAIN;
    bool ok = true;
    for (char *line; ok && (line = textfile_next(&file));)
        ok = read_line(conf, line, file.line, &rank) ||
             error_at(error, file.name, file.line,
                      "expected \"[section]\", \"setting = value\" or a # comment");
    textfile_close(&file);
    return ok;
}

/* Replaces the first $name or ${name} in `text`, if any, and tells whether there was one. */
static bool expand_first(const struct puppet_conf *conf, char **text, char **unknown)
{
    for (const char *at = *text; (at = strchr(at, '$')); at++) {
        bool braced = at[1] == '{';
        const char *start = at + 1 + braced;
        size_t length = strspn(start, WORD);
        if (!length || (braced && start[length] != '}'))
            continue;
        char *name = xstrndup(start, length);
        const struct puppet_value *setting = puppet_conf_find(conf, name);
        if (!setting) {
            *unknown = name;
            return false;
        }
        free(name);
        char *expanded = xasprintf("%.*s%s%s", (int)(at - *text), *text, setting->value,
                                   start + length + braced);
        free(*text);
        *text = expanded;
        return true;
    }
    return false;
}

bool puppet_conf_expand(const struct puppet_conf *conf, const char *name, char **value,
                        struct error *error)
{
    const struct puppet_value *setting = puppet_conf_find(conf, name);
    char *unknown = NULL;
    int count = 0;
    *value = xstrdup(setting->value);
    while (count < EXPANSIONS_MAX && strlen(*value) < PATH_MAX &&
           expand_first(conf, value, &unknown))
        count++;
    bool ok = !unknown && count < EXPANSIONS_MAX && strlen(*value) < PATH_MAX;
    char *place =
        setting->line ? xasprintf("%s:%d", conf->file, setting->line) : xstrdup(conf->file);
    if (unknown)
        error_set(error, "%s: %s depends on $%s, which is not set there", place, name, unknown);
    else if (!ok)
        error_set(error, "%s: %s is too long, or depends on a setting that refers to itself", place,
                  name);
    free(place);
    free(unknown);
    return ok;
}

bool puppet_conf_path(const struct puppet_conf *conf, const char *name, char **path,
                      struct error *error)
{
    if (!puppet_conf_expand(conf, name, path, error))
        return false;
    /* The agent runs in the root directory. */
    char *absolute = path_beside("/puppet", *path);
    free(*path);
    *path = absolute;
    return true;
}
