#include "listener/root/policy/params.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/base/units.h"
#include "common/protocol/wire.h"
#include "listener/root/policy/command.h"

/* Patterns are compiled for each use: kept, they would double the idle listener's memory. */
static bool compile(regex_t *regex, const char *pattern, struct error *error)
{
    int problem = regcomp(regex, pattern, REG_EXTENDED);
    if (!problem)
        return true;
    char cause[200];
    regerror(problem, regex, cause, sizeof cause);
    return error_set(error, "not an extended regular expression: %s", cause);
}

bool params_check_pattern(const char *pattern, struct error *error)
{
    static const char *const foreign[] = {"\\d", "\\D", "\\A", "\\z", "\\Z"};
    if (!*pattern)
        return error_set(error, "the pattern is missing; .* accepts any value");
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        if (strstr(pattern, foreign[i]))
            return error_set(error,
                             "an extended regular expression has no %s; for a digit write "
                             "[0-9], and leave anchors out",
                             foreign[i]);
    regex_t regex;
    if (!compile(&regex, pattern, error))
        return false;
    regfree(&regex);
    return true;
}

/* POSIX finds the longest match at the leftmost place, so the whole value if that can match. */
static bool matches_whole(const char *pattern, const char *value)
{
    regex_t regex;
    regmatch_t match;
    struct error ignored;
    if (!compile(&regex, pattern, &ignored))
        return false;
    bool whole = regexec(&regex, value, 1, &match, 0) == 0 && match.rm_so == 0 &&
                 (size_t)match.rm_eo == strlen(value);
    regfree(&regex);
    return whole;
}

char *params_normalise(const struct param *param, const char *value, struct error *error)
{
    bool on;
    if (param->kind == VALUE_SWITCH && units_switch(value, &on, error))
        value = on ? "true" : "false";
    if (strlen(value) > WIRE_VALUE_MAX)
        error_set(error, "%s is longer than %d bytes; it must match %s", param->name,
                  WIRE_VALUE_MAX, param->pattern);
    else if (!text_is_plain(value))
        error_set(error, "%s contains a control character; it must match %s", param->name,
                  param->pattern);
    else if (!matches_whole(param->pattern, value))
        error_set(error, "%s is \"%.100s\", but must match %s", param->name, value, param->pattern);
    else
        return xstrdup(value);
    return NULL;
}

static bool refuse_unknown(const struct action *action, const char *name, struct error *error)
{
    struct strlist known = {0};
    for (size_t i = 0; i < action->param_count; i++)
        strlist_add(&known, action->params[i].name);
    char *list = strlist_join(&known, ", ");
    error_set(error, "\"%s\" has no parameter \"%.80s\" on this node; it takes %s", action->name,
              name, known.count ? list : "none");
    free(list);
    strlist_free(&known);
    return false;
}

static bool resolve_one(const struct param *param, const char *given, struct strmap *values,
                        struct error *error)
{
    if (!given && !param->fallback && !param->optional)
        return error_set(error, "%s is required, and must match %s", param->name, param->pattern);
    char *normal = given ? params_normalise(param, given, error) : NULL;
    if (given && !normal)
        return false;
    strmap_add(values, param->name, given ? normal : param->fallback);
    free(normal);
    return true;
}

bool params_resolve(const struct action *action, const struct strmap *given, struct strmap *values,
                    struct error *error)
{
    for (size_t i = 0; i < given->count; i++)
        if (!action_param(action, given->items[i].name))
            return refuse_unknown(action, given->items[i].name, error);
    bool ok = true;
    for (size_t i = 0; ok && i < action->param_count; i++)
        ok = resolve_one(&action->params[i], strmap_get(given, action->params[i].name), values,
                         error);
    struct strlist words = {0};
    ok = ok && command_build(action, values, action->lock_file, &words, error);
    strlist_free(&words);
    if (!ok)
        strmap_free(values);
    return ok;
}

bool params_from_words(char **words, int count, struct strmap *params, struct error *error)
{
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        const char *equals = strchr(words[i], '=');
        char *name = xstrndup(words[i], equals ? (size_t)(equals - words[i]) : 0);
        ok = (equals && !strmap_has(params, name) && text_is_utf8(words[i], strlen(words[i]))) ||
             error_set(error, "\"%s\" is not name=value in UTF-8, or repeats a name", words[i]);
        if (ok)
            strmap_add(params, name, equals + 1);
        free(name);
    }
    return ok;
}
