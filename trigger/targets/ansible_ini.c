/*
 * Ansible's INI inventory, which is not the INI of common/config/ini.h: hosts are bare words,
 * sections repeat, and a host's line is split as by a shell.
 */
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/words.h"
#include "trigger/targets/formats.h"
#include "trigger/targets/hostlist.h"
#include "trigger/targets/range.h"
#include "trigger/targets/variables.h"

#define BLANKS " \t"

struct parser {
    struct inventory *inventory;
    bool (*read_line)(struct parser *parser, char *line, struct error *error);
    uint32_t group;
    char *place;
};

/* A host's line may open with a bracket too: "[1:3].example.com" or "[::1]:22". */
bool ansible_is_section(const char *line)
{
    if (*line != '[' || range_address_length(line))
        return false;
    const char *closing = line + strcspn(line, "]\n");
    return *closing != ']' || !closing[1] || strchr(BLANKS "#;\n", closing[1]);
}

/* Unlike in our own files, a # starts a comment even inside a word, and any ' opens a quotation. */
static void cut_comment(char *line)
{
    char quote = '\0';
    for (char *at = line; *at; at++) {
        if (*at == '\\' && quote != '\'' && at[1]) {
            at++;
        } else if (quote) {
            quote = *at == quote ? '\0' : quote;
        } else if (*at == '\'' || *at == '"') {
            quote = *at;
        } else if (*at == '#' || (*at == ';' && at > line && strchr(BLANKS, at[-1]))) {
            *at = '\0';
            return;
        }
    }
}

static bool set_host_variable(struct parser *parser, const struct ids *hosts, char *word,
                              struct error *error)
{
    const char *key = strsep(&word, "=");
    if (!word)
        return error_set(error, "expected key=value after the host, not \"%.100s\"", key);
    if (!textfile_check_typing(key, error))
        return false;
    char *value = words_unquote(word);
    variables_set_on_hosts(parser->inventory, hosts,
                           &(struct assignment){key, value, parser->place});
    free(value);
    return true;
}

static bool read_host(struct parser *parser, char *line, struct error *error)
{
    struct strlist words = {0};
    struct ids hosts = {0};
    cut_comment(line);
    bool ok = words_split(line, &words, error);
    if (ok && words.count)
        ok = inventory_add_pattern(parser->inventory, hostlist_without_login(words.items[0]),
                                   PORT_IS_SSH, &hosts, error) &&
             inventory_add_members(parser->inventory, parser->group, &hosts, error);
    for (size_t i = 1; ok && i < words.count; i++)
        ok = set_host_variable(parser, &hosts, words.items[i], error);
    free(hosts.items);
    strlist_free(&words);
    return ok;
}

static bool check_group_name(const char *name, struct error *error)
{
    if (!textfile_check_typing(name, error))
        return false;
    return (*name && !strpbrk(name, BLANKS ":[]")) ||
           error_set(error, "\"%.100s\" is not a group's name, which is one word", name);
}

static bool read_child(struct parser *parser, char *line, struct error *error)
{
    cut_comment(line);
    const char *name = text_trim(line);
    if (!check_group_name(name, error))
        return false;
    uint32_t child = inventory_refer_to_group(parser->inventory, name, parser->place);
    ids_add(&parser->inventory->groups[parser->group].children, child);
    return true;
}

static bool read_variable(struct parser *parser, char *line, struct error *error)
{
    const char *key = text_trim(strsep(&line, "="));
    if (!line)
        return error_set(error, "expected key=value in a :vars section, not \"%.100s\"", key);
    if (!textfile_check_typing(key, error))
        return false;
    char *value = words_unquote(textfile_uncomment(line));
    variables_set_on_group(parser->inventory, parser->group,
                           &(struct assignment){key, value, parser->place});
    free(value);
    return true;
}

static bool read_section(struct parser *parser, char *line, struct error *error)
{
    char *rest = line + 1;
    char *kind = strsep(&rest, "]");
    if (!rest)
        return error_set(error, "the \"[\" is not closed");
    if (*textfile_uncomment(rest))
        return error_set(error, "only a comment may follow [%.100s]", kind);
    const char *name = text_trim(strsep(&kind, ":"));
    if (!check_group_name(name, error))
        return false;

    if (!kind || strcasecmp(text_trim(kind), "hosts") == 0) {
        parser->read_line = read_host;
    } else if (strcasecmp(text_trim(kind), "children") == 0) {
        parser->read_line = read_child;
    } else if (strcasecmp(text_trim(kind), "vars") == 0) {
        parser->read_line = read_variable;
    } else {
        return error_set(error, "[%.100s:%.100s] is neither :children nor :vars", name, kind);
    }
    parser->group = parser->read_line == read_variable
                        ? inventory_refer_to_group(parser->inventory, name, parser->place)
                        : inventory_declare_group(parser->inventory, name);
    return true;
}

bool ansible_read_ini(struct inventory *inventory, struct textfile *file, struct error *error)
{
    struct parser parser = {inventory, read_host, GROUP_UNGROUPED, NULL};
    for (char *line; (line = textfile_next(file));) {
        if (!*line || *line == '#' || *line == ';')
            continue;
        parser.place = xasprintf("%s:%d", file->name, file->line);
        bool ok =
            (ansible_is_section(line) ? read_section : parser.read_line)(&parser, line, error);
        free(parser.place);
        if (!ok)
            return error_at(error, file->name, file->line, "%s", error->text);
    }
    return true;
}
