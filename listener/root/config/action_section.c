#include "listener/root/config/action_section.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/base/words.h"
#include "common/config/settings.h"
#include "listener/root/policy/command.h"
#include "listener/root/policy/names.h"
#include "listener/root/policy/params.h"

#define PARAMS_MAX 32

static bool check_engine(const char *value, struct error *error)
{
    return strcasecmp(value, "puppet") == 0 ||
           error_set(error, "only \"puppet\" is built in; for \"%s\" give a command instead",
                     value);
}

static bool check_exit(const char *value, struct error *error)
{
    int64_t code;
    return units_number(value, 0, 255, &code, error);
}

static bool check_max_fail(const char *value, struct error *error)
{
    struct share share;
    return units_share(value, &share, error);
}

static bool check_parallel(const char *value, struct error *error)
{
    struct share share;
    return units_share(value, &share, error) &&
           (share.amount > 0 || error_set(error, "must be at least 1"));
}

#define AT(member) offsetof(struct action, member)
static const struct setting action_table[] = {
    {"command", AT(command), .type = SETTING_WORDS},
    {"engine", AT(engine), .type = SETTING_TEXT, .check = check_engine},
    {"description", AT(description), .type = SETTING_TEXT},
    {"param.", .type = SETTING_FAMILY},
    {"default.", .type = SETTING_FAMILY},
    {"env.", .type = SETTING_FAMILY},
    {"optional", AT(optional), .type = SETTING_LIST, .comma_free = true},
    {"user", AT(user), .type = SETTING_TEXT},
    {"directory", AT(directory), .type = SETTING_PATH},
    {"success_exit", AT(success_exit), .type = SETTING_LIST, .check = check_exit,
     .comma_free = true},
    {"changed_exit", AT(changed_exit), .type = SETTING_LIST, .check = check_exit,
     .comma_free = true},
    {"timeout", AT(timeout_ms), .type = SETTING_DURATION, .least = 1},
    {"kill_after", AT(kill_after_ms), .type = SETTING_DURATION},
    {"max_output", AT(max_output), .type = SETTING_SIZE, .most = 16 << 20},
    {"concurrency", AT(concurrency), .type = SETTING_NUMBER, .least = 1, .most = 256},
    {"queue", AT(queue), .type = SETTING_NUMBER, .least = 0, .most = 1000},
    {"share", AT(share), .type = SETTING_SWITCH},
    {"min_interval", AT(min_interval_ms), .type = SETTING_DURATION},
    {"exclusive", AT(exclusive), .type = SETTING_SWITCH},
    {"lock_file", AT(lock_file), .type = SETTING_PATH},
    {"max_wait", AT(max_wait_ms), .type = SETTING_DURATION},
    {"explicit", AT(explicit), .type = SETTING_SWITCH},
    {"needs_reason", AT(needs_reason), .type = SETTING_SWITCH},
    {"reboots", AT(reboots), .type = SETTING_SWITCH},
    {"parallel", AT(parallel), .type = SETTING_TEXT, .check = check_parallel},
    {"max_fail", AT(max_fail), .type = SETTING_TEXT, .check = check_max_fail},
    {0},
};

static struct param *find_param(const struct action *action, const char *name)
{
    for (size_t i = 0; i < action->param_count; i++)
        if (strcasecmp(action->params[i].name, name) == 0)
            return &action->params[i];
    return NULL;
}

static void add_puppet_params(struct action *action)
{
    for (const struct puppet_param *param = puppet_params; param->name; param++)
        *ARRAY_PUSH(action->params, action->param_count) = (struct param){
            .name = xstrdup(param->name),
            .pattern = xstrdup(param->pattern),
            .fallback = xstrdup_or_null(param->fallback),
            .optional = true,
            .kind = param->kind,
        };
}

/* Whether the pattern asks for commas, which makes the value a list. "{1,8}" and "[^,]" do not. */
static bool spells_comma(const char *pattern)
{
    for (const char *at = pattern; *at; at++) {
        if (*at == ',')
            return true;
        if (*at == '{')
            at += strspn(at + 1, TEXT_DIGITS ",");
        else if (text_starts(at, "[^"))
            at += strcspn(at + 1, "]");
    }
    return false;
}

static bool read_param(struct action *action, const char *name, const char *value,
                       struct error *error)
{
    if (action->engine)
        return error_set(error, "the Puppet engine has its own parameters");
    if (action->param_count == PARAMS_MAX)
        return error_set(error, "more than %d parameters", PARAMS_MAX);
    struct param *param = ARRAY_PUSH(action->params, action->param_count);
    param->name = text_lower(xstrdup(name));
    param->pattern = xstrdup(value);
    param->kind = spells_comma(value) ? VALUE_LIST : VALUE_TEXT;
    /* "rouse run --tag" means the same whatever the engine, and so must the ACL. */
    for (const struct puppet_param *typed = puppet_params; typed->name; typed++)
        if (strcmp(action->name, ACTION_RUN) == 0 && strcmp(typed->name, param->name) == 0)
            param->kind = typed->kind;
    if (strcmp(param->name, ACTION_LOCK_PLACEHOLDER) == 0)
        return error_set(error, "{" ACTION_LOCK_PLACEHOLDER "} is reserved");
    return name_check_param(param->name, error) && params_check_pattern(value, error);
}

static struct param *declared(struct action *action, const char *name, struct error *error)
{
    struct param *param = find_param(action, name);
    if (!param)
        error_set(error, "there is no param.%s", name);
    return param;
}

static bool read_default(struct action *action, const char *name, const char *value,
                         struct error *error)
{
    struct param *param = declared(action, name, error);
    if (!param)
        return false;
    free(param->fallback);
    param->fallback = params_normalise(param, value, error);
    return param->fallback;
}

static bool read_variable(struct action *action, const char *name, const char *value,
                          struct error *error)
{
    if (!text_made_of(name, TEXT_ALNUM "_") || strchr(TEXT_DIGITS, name[0]))
        return error_set(error, "\"%s\" cannot name an environment variable", name);
    strlist_take(&action->environment, xasprintf("%s=%s", name, value));
    return true;
}

static bool read_family(struct action *action, const struct ini_section *section,
                        const char *prefix,
                        bool (*read)(struct action *, const char *, const char *, struct error *),
                        struct error *error)
{
    for (size_t i = 0; i < section->entry_count; i++) {
        const struct ini_entry *entry = &section->entries[i];
        if (!text_starts(entry->key, prefix))
            continue;
        char *value = words_unquote(entry->value);
        bool ok = read(action, entry->key + strlen(prefix), value, error);
        free(value);
        if (!ok)
            return error_at(error, section->file, entry->line, "%s: %s", entry->key, error->text);
    }
    return true;
}

static bool mark_optional(struct action *action, struct error *error)
{
    for (size_t i = 0; i < action->optional.count; i++) {
        struct param *param = declared(action, action->optional.items[i], error);
        if (!param)
            return false;
        param->optional = true;
    }
    return true;
}

static bool settle_command(struct action *action, const char *file, struct error *error)
{
    if (!action->command.count || !*action->command.items[0])
        return error_set(error, "the program is missing");
    char **program = &action->command.items[0];
    if (strchr(*program, '/')) {
        char *resolved = path_beside(file, *program);
        free(*program);
        *program = path_absolute(resolved);
        free(resolved);
    }
    return command_check(action, &action->locks_itself, error);
}

static char *find_misreading(const struct ini_section *section)
{
    const struct ini_entry *entry = ini_find(section, "command");
    if (!entry)
        return NULL;
    char symbol = words_find_operator(entry->value);
    if (symbol)
        return xasprintf("%s:%d: no shell runs the command, so \"%c\" is plain text; use "
                         "/bin/sh -c '...', or quote it",
                         section->file, entry->line, symbol);
    if (entry->at_semicolon)
        return xasprintf("%s:%d: \" ;\" starts a comment, so the command ends there; write \"\\;\" "
                         "for an argument, or \"#\" for a comment",
                         section->file, entry->line);
    return NULL;
}

/* Returns the key that is at fault, or NULL. */
static const char *find_conflict(struct action *action, const struct ini_section *section,
                                 struct error *error)
{
    static const char *const not_for_puppet[] = {"command", "success_exit", "changed_exit",
                                                 "reboots", "user"};
    for (size_t i = 0; action->engine && i < COUNT_OF(not_for_puppet); i++) {
        if (ini_find(section, not_for_puppet[i])) {
            error_set(error, "cannot be used with the Puppet engine");
            return not_for_puppet[i];
        }
    }
    if (!action->exclusive && (action->engine || strcmp(action->name, ACTION_RUN) == 0)) {
        error_set(error, "convergence runs never overlap");
        return "exclusive";
    }
    if (!mark_optional(action, error))
        return "optional";
    if (!action->engine && !settle_command(action, section->file, error))
        return "command";
    return NULL;
}

static void set_defaults(struct action *action, const struct ini_section *section)
{
    bool is_run = strcmp(section->name, ACTION_RUN) == 0;
    bool converges = is_run || ini_find(section, "engine");
    *action = (struct action){
        .name = xstrdup(section->name),
        .origin = xasprintf("%s:%d", section->file, section->line),
        .description = converges ? xstrdup("Converge this node") : NULL,
        .engine = is_run && !ini_find(section, "command") ? xstrdup("puppet") : NULL,
        .timeout_ms = converges ? HOUR_MS : 5 * MINUTE_MS,
        .kill_after_ms = 5 * SECOND_MS,
        .max_wait_ms = 15 * MINUTE_MS,
        .max_output = 1 << 20,
        .concurrency = 8,
        .queue = 32,
        .share = converges,
        .exclusive = converges,
    };
    strlist_add(&action->success_exit, "0");
}

bool action_read(struct action *action, const struct ini_section *section, struct error *error)
{
    set_defaults(action, section);
    if (!name_check(section->name, error))
        return error_at(error, section->file, section->line,
                        "an action needs a short name, as in [action flush-cache]");
    if (name_is_built_in(section->name) && !name_is_added_permission(section->name))
        return error_at(error, section->file, section->line, "\"%s\" is built in", section->name);
    if (!settings_apply(action_table, section, action, error))
        return false;
    if (!action->engine && !ini_find(section, "command"))
        return error_at(error, section->file, section->line, "[action %s] lacks \"command\"",
                        section->name);
    if (action->engine)
        add_puppet_params(action);
    if (!read_family(action, section, "param.", read_param, error) ||
        !read_family(action, section, "default.", read_default, error) ||
        !read_family(action, section, "env.", read_variable, error))
        return false;
    action->misreading = find_misreading(section);
    const char *key = find_conflict(action, section, error);
    if (!key)
        return true;
    const struct ini_entry *entry = ini_find(section, key);
    return error_at(error, section->file, entry ? entry->line : section->line, "%s: %s", key,
                    error->text);
}

void action_free(struct action *action)
{
    for (size_t i = 0; i < action->param_count; i++) {
        free(action->params[i].name);
        free(action->params[i].pattern);
        free(action->params[i].fallback);
    }
    free(action->params);
    free(action->name);
    free(action->origin);
    free(action->misreading);
    strlist_free(&action->environment);
    settings_free(action_table, action);
}
