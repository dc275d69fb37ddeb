/* Reads an ACL file. A misread ACL is the worst fault there is, so whatever is odd is an error. */
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/words.h"
#include "common/config/settings.h"
#include "listener/root/policy/acl.h"
#include "listener/root/policy/acl_classic.h"
#include "listener/root/policy/names.h"

#define TEAM_DEPTH_MAX 16
#define CALLERS_MAX 100000 /* in all rules together, once teams are expanded */

struct team {
    const struct ini_section *section;
    struct strlist members;
    const struct acl_rule *expanded_for;
    bool expanding;
};

struct reader {
    struct acl *acl;
    struct team *teams; /* sorted by name, once all are read */
    size_t team_count;
    size_t callers;
    struct error *error;
};

static bool check_who(const char *who, struct error *error)
{
    size_t prefix = strlen(ACL_ROLE_PREFIX);
    if (strncasecmp(who, ACL_ROLE_PREFIX, prefix) == 0)
        return who[prefix] || error_set(error, "\"%s\" names no role", who);
    if (strchr(who, '='))
        return error_set(error, "\"%s\": only " ACL_ROLE_PREFIX "ROLE may contain \"=\"", who);
    /* Each of these suggests a syntax that would silently match nobody. */
    size_t odd = strcspn(who, "?[]{}|;#^$\\,");
    if (who[odd] || strchr("!-./", who[0]) || text_ends(who, "."))
        return error_set(error, "\"%s\" is not a name; the only wildcard is *", who);
    if (strchr(who, '/') && text_made_of(who, TEXT_DIGITS "abcdefABCDEF.:/"))
        return error_set(error,
                         "\"%s\" is a network, but a caller is the name on a certificate; "
                         "see allow_from in roused.conf",
                         who);
    return true;
}

static bool check_name_or_star(const char *name, struct error *error)
{
    return strcmp(name, "*") == 0 || name_check(name, error);
}

static const struct setting team_table[] = {
    {"members", offsetof(struct team, members), .type = SETTING_LIST, .check = check_who},
    {0},
};

static const struct setting rule_table[] = {
    {"who", offsetof(struct acl_rule, who), .type = SETTING_LIST, .check = check_who},
    {"groups", offsetof(struct acl_rule, groups), .type = SETTING_LIST, .check = check_name_or_star,
     .comma_free = true},
    {"actions", offsetof(struct acl_rule, actions), .type = SETTING_LIST,
     .check = check_name_or_star, .comma_free = true},
    {"param.", .type = SETTING_FAMILY},
    {0},
};

static void lower_all(struct strlist *list)
{
    for (size_t i = 0; i < list->count; i++)
        text_lower(list->items[i]);
}

static int compare_teams(const void *a, const void *b)
{
    return strcmp(((const struct team *)a)->section->name, ((const struct team *)b)->section->name);
}

static int compare_name_to_team(const void *name, const void *team)
{
    return strcasecmp(name, ((const struct team *)team)->section->name);
}

static struct team *team_named(const struct reader *reader, const char *name)
{
    return reader->team_count ? bsearch(name, reader->teams, reader->team_count,
                                        sizeof *reader->teams, compare_name_to_team)
                              : NULL;
}

static struct team *find_team(struct reader *reader, const char *name)
{
    struct suggestion suggestion = {.word = name};
    struct team *team = team_named(reader, name);
    if (team)
        return team;
    for (size_t i = 0; i < reader->team_count; i++)
        text_suggest(&suggestion, reader->teams[i].section->name);
    error_set(reader->error, "there is no [team %s]%s", name, suggestion.text);
    return NULL;
}

/* "ops" for "@ops" would match nobody, or whoever gets a certificate of that name. */
static bool lacks_team_sign(const struct reader *reader, const char *name)
{
    const struct team *team = team_named(reader, name);
    return team && !strlist_has_nocase(&team->members, name);
}

/* Adds the callers in `names`, written on `line`, to the rule. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by TEAM_DEPTH_MAX
static bool expand(struct reader *reader, struct acl_rule *rule, const struct strlist *names,
                   int line, int depth)
{
    struct error *error = reader->error;
    const char *file = reader->acl->file;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (++reader->callers > CALLERS_MAX)
            return error_at(error, file, line, "the rules name more than %d callers", CALLERS_MAX);
        if (lacks_team_sign(reader, name))
            return error_at(error, file, line, "\"%s\" is a team, so write @%s", name, name);
        if (name[0] != '@') {
            strlist_take(&rule->who, text_lower(xstrdup(name)));
            continue;
        }
        struct team *team = find_team(reader, name + 1);
        if (!team)
            return error_at(error, file, line, "%s", error->text);
        if (team->expanding)
            return error_at(error, file, line, "team %s contains itself", name + 1);
        if (depth == TEAM_DEPTH_MAX)
            return error_at(error, file, line, "teams nest more than %d deep", TEAM_DEPTH_MAX);
        if (team->expanded_for == rule)
            continue;
        team->expanding = true;
        team->expanded_for = rule;
        if (!expand(reader, rule, &team->members, ini_find(team->section, "members")->line,
                    depth + 1))
            return false;
        team->expanding = false;
    }
    return true;
}

static bool read_team(struct reader *reader, const struct ini_section *section)
{
    struct team *team = ARRAY_PUSH(reader->teams, reader->team_count);
    team->section = section;
    return settings_apply(team_table, section, team, reader->error) &&
           (ini_find(section, "members") || error_at(reader->error, section->file, section->line,
                                                     "[team %s] lacks \"members\"", section->name));
}

/* A team that no rule uses must be sound too. */
static bool check_teams(struct reader *reader)
{
    struct acl_rule everyone = {0};
    struct strlist names = {0};
    for (size_t i = 0; i < reader->team_count; i++)
        strlist_take(&names, xasprintf("@%s", reader->teams[i].section->name));
    if (reader->team_count)
        qsort(reader->teams, reader->team_count, sizeof *reader->teams, compare_teams);
    bool ok = expand(reader, &everyone, &names, 1, 0);
    for (size_t i = 0; i < reader->team_count; i++)
        reader->teams[i].expanded_for = NULL;
    strlist_free(&names);
    strlist_free(&everyone.who);
    return ok;
}

/* Read as plain text, a regular expression or an unsplit list would let a deny match nothing. */
static bool check_value(const struct acl_rule *rule, const char *value, const char *written,
                        struct error *error)
{
    const char *at = strstr(written, value);
    bool quoted = !at || (at > written && strchr("\"'", at[-1]));
    if (strcmp(value, ".*") == 0 || strcmp(value, ".+") == 0)
        return error_set(error, "this is a list, not a regular expression: any value is *");
    if (!quoted && strpbrk(value, "|;#[](){}^$?\\"))
        return error_set(error,
                         "this is a list with commas, not a regular expression, and its "
                         "only wildcard is *; quote %.60s if it is one value",
                         value);
    /* Beside other items, an allow's quoted comma can only be part of one value. */
    bool alone = strlen(written) <= strlen(value) + 2;
    if (rule->allows ? alone && strstr(value, ", ") : strchr(value, ',') != NULL)
        return error_set(error, "the quotes enclose a list; quote each item, or none");
    return true;
}

static bool read_narrowing(struct acl_rule *rule, const struct ini_entry *entry,
                           struct error *error)
{
    struct acl_narrowing *narrowing = ARRAY_PUSH(rule->narrowings, rule->narrowing_count);
    narrowing->param = text_lower(xstrdup(entry->key + strlen("param.")));
    narrowing->line = entry->line;
    if (!name_check_param(narrowing->param, error) ||
        !words_split_list(entry->value, &narrowing->values, error))
        return false;
    for (size_t i = 0; i < narrowing->values.count; i++)
        if (!check_value(rule, narrowing->values.items[i], entry->value, error))
            return false;
    return true;
}

/* In a deny, "all" or "any" for "*" would be one odd name, and refuse nobody. */
static bool check_everything(const struct ini_entry *entry, struct error *error)
{
    bool is_groups = strcmp(entry->key, "groups") == 0;
    if (strcasecmp(entry->value, "any") != 0 && (is_groups || strcasecmp(entry->value, "all") != 0))
        return true;
    return error_set(error, "write * to mean any, or put %s in quotes if it is a name",
                     entry->value);
}

static bool read_entries(struct acl_rule *rule, const struct ini_section *section,
                         struct error *error)
{
    for (size_t i = 0; i < section->entry_count; i++) {
        const struct ini_entry *entry = &section->entries[i];
        bool ok = *entry->value || error_set(error, "the list is empty");
        if (ok && !rule->allows)
            ok = check_everything(entry, error);
        if (ok && text_starts(entry->key, "param."))
            ok = read_narrowing(rule, entry, error);
        if (!ok)
            return error_at(error, section->file, entry->line, "%s: %s", entry->key, error->text);
    }
    for (const struct setting *key = rule_table; key->type == SETTING_LIST; key++)
        if (rule->allows && !ini_find(section, key->key))
            return error_at(error, section->file, section->line,
                            "[allow %s] lacks \"%s\"; an allow needs who, groups and actions",
                            section->name, key->key);
    return true;
}

static void free_rule(struct acl_rule *rule)
{
    for (size_t i = 0; i < rule->narrowing_count; i++) {
        free(rule->narrowings[i].param);
        strlist_free(&rule->narrowings[i].values);
    }
    free(rule->narrowings);
    free(rule->name);
    settings_free(rule_table, rule);
}

static bool read_rule(struct reader *reader, const struct ini_section *section)
{
    struct acl_rule *rule = &reader->acl->rules[reader->acl->rule_count++];
    rule->allows = strcmp(section->kind, "allow") == 0;
    rule->name = xstrdup(section->name);
    rule->line = section->line;
    if (!settings_apply(rule_table, section, rule, reader->error) ||
        !read_entries(rule, section, reader->error))
        return false;
    lower_all(&rule->groups);
    lower_all(&rule->actions);
    struct strlist written = rule->who;
    if (!written.count)
        return true;
    rule->who = (struct strlist){0};
    bool ok = expand(reader, rule, &written, ini_find(section, "who")->line, 0);
    strlist_free(&written);
    /* An empty list would mean anybody, so an empty team becomes a role that nobody has. */
    if (ok && !rule->who.count)
        strlist_add(&rule->who, ACL_ROLE_PREFIX);
    return ok;
}

static bool read_sections(struct reader *reader, const struct ini *ini)
{
    static const char *const kinds[] = {"team", "allow", "deny", NULL};
    for (size_t i = 0; i < ini->section_count; i++) {
        const struct ini_section *section = &ini->sections[i];
        bool is_team = strcmp(section->kind, "team") == 0;
        if (!is_team && strcmp(section->kind, "allow") != 0 && strcmp(section->kind, "deny") != 0)
            return ini_unknown_section(section, kinds, reader->error);
        if (!*section->name)
            return error_at(reader->error, section->file, section->line,
                            "give the section a name, as in [%s ops]", section->kind);
        if (is_team && !read_team(reader, section))
            return false;
    }
    if (!check_teams(reader))
        return false;
    reader->acl->rules = xcalloc(ini->section_count - reader->team_count, sizeof(struct acl_rule));
    for (size_t i = 0; i < ini->section_count; i++)
        if (strcmp(ini->sections[i].kind, "team") != 0 && !read_rule(reader, &ini->sections[i]))
            return false;
    return true;
}

static bool read_rules(struct acl *acl, struct textfile *file, struct error *error)
{
    struct ini ini;
    if (!ini_read(&ini, file, error))
        return false;
    struct reader reader = {.acl = acl, .error = error};
    bool ok = read_sections(&reader, &ini);
    for (size_t i = 0; i < reader.team_count; i++)
        settings_free(team_table, &reader.teams[i]);
    free(reader.teams);
    ini_free(&ini);
    return ok;
}

struct acl *acl_read(struct textfile *file, struct error *error)
{
    struct acl *acl = xcalloc(1, sizeof *acl);
    acl->file = xstrdup(file->name);
    if (classic_recognise(file) ? classic_read(acl, file, error) : read_rules(acl, file, error))
        return acl;
    acl_free(acl);
    return NULL;
}

void acl_free(struct acl *acl)
{
    if (!acl)
        return;
    for (size_t i = 0; i < acl->rule_count; i++)
        free_rule(&acl->rules[i]);
    for (size_t i = 0; i < acl->classic_count; i++)
        free(acl->classic[i].pattern);
    free(acl->rules);
    free(acl->classic);
    free(acl->file);
    free(acl);
}
