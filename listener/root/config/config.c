#include "listener/root/config/config.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "build_settings.h"
#include "common/base/clock.h"
#include "common/base/files.h"
#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/config/settings.h"
#include "listener/root/config/ownership.h"
#include "listener/root/policy/names.h"

#define AT(member) offsetof(struct config, member)
static const struct setting listener_table[] = {
    {"listen", AT(fronts.listen), .type = SETTING_LIST, .check = listen_check, .comma_free = true},
    {"allow_from", AT(fronts.allow_from), .type = SETTING_LIST, .check = allow_from_check,
     .comma_free = true},
    {"groups", AT(policy.groups), .type = SETTING_LIST, .check = name_check, .comma_free = true},
    {"acl", AT(acl), .type = SETTING_PATH},
    {"user", AT(fronts.user), .type = SETTING_TEXT},
    {"state_dir", AT(fronts.state_dir), .type = SETTING_PATH},
    {"runtime_dir", AT(fronts.runtime_dir), .type = SETTING_PATH},
    {"keep_for", AT(keep_for_ms), .type = SETTING_DURATION, .least = SECOND_MS},
    {"keep_size", AT(keep_size), .type = SETTING_SIZE, .least = 64 << 10},
    {"audit_log", AT(audit_log), .type = SETTING_PATH},
    {"syslog", AT(syslog), .type = SETTING_OFF_PATH},
    {"stock_actions", AT(stock_actions), .type = SETTING_LIST, .check = name_check,
     .comma_free = true},
    {"stock_dir", AT(stock_dir), .type = SETTING_PATH},
    {"facts_dir", AT(facts_dir), .type = SETTING_PATH},
    {"metrics_file", AT(metrics_file), .type = SETTING_PATH},
    {"session_lifetime", AT(fronts.session_lifetime_ms), .type = SETTING_DURATION},
    {"idle_exit", AT(idle_exit_ms), .type = SETTING_DURATION},
    {0},
};

static const struct {
    const char *kind;
    const struct setting *table;
    size_t offset;
} sections[] = {
    {"listener", listener_table, 0},
    {"tls", tls_paths_table, AT(fronts.tls)},
    {"puppet", puppet_settings_table, AT(puppet_settings)},
};

struct config *config_new(const char *path)
{
    struct config *config = xcalloc(1, sizeof *config);
    config->file = path_absolute(path);
    config->acl = path_beside(config->file, "acl.conf");
    config->facts_dir = path_beside(config->file, "facts.d");
    config->syslog = xstrdup("/dev/log");
    config->keep_for_ms = 14 * DAY_MS;
    config->keep_size = 64 << 20;
    config->idle_exit_ms = MINUTE_MS;
    config->fronts.session_lifetime_ms = 8 * HOUR_MS;
    return config;
}

static char *default_state_dir(void)
{
    const char *home = getenv("HOME");
    if (geteuid() == 0 || !home || home[0] != '/')
        return xstrdup(ROUSE_STATEDIR);
    return xasprintf("%s/.local/state/roused", home);
}

/* Listeners that share a machine differ in their state_dir, so that names their place here. */
static char *default_runtime_dir(const char *state_dir)
{
    if (geteuid() == 0 && strcmp(state_dir, ROUSE_STATEDIR) == 0)
        return xstrdup("/run/rouse");
    uint64_t hash = hash_text(state_dir);
    const char *own = getenv("XDG_RUNTIME_DIR");
    if (geteuid() == 0)
        return xasprintf("/run/rouse/%016" PRIx64, hash);
    return xasprintf("%s/rouse-%016" PRIx64, own && own[0] == '/' ? own : "/dev/shm", hash);
}

/* A build directory and a relocated tree have share/rouse beside the program's directory. */
static char *default_stock_dir(void)
{
    char *self = realpath("/proc/self/exe", NULL);
    char *beside = self && !text_starts(self, ROUSE_SBINDIR "/")
                       ? path_beside(self, "../share/rouse/actions")
                       : NULL;
    free(self);
    if (beside && access(beside, F_OK) == 0)
        return beside;
    free(beside);
    return xstrdup(ROUSE_DATADIR "/actions");
}

static void complete_paths(struct config *config)
{
    struct fronts_settings *fronts = &config->fronts;
    if (!fronts->state_dir)
        fronts->state_dir = default_state_dir();
    if (!fronts->runtime_dir)
        fronts->runtime_dir = default_runtime_dir(fronts->state_dir);
    if (!config->audit_log)
        config->audit_log = xasprintf("%s/audit.log", fronts->state_dir);
    if (!config->stock_dir)
        config->stock_dir = default_stock_dir();
}

const struct puppet *config_engine(const struct config *config)
{
    for (size_t i = 0; i < config->policy.action_count; i++)
        if (config->policy.actions[i].engine)
            return &config->puppet;
    return NULL;
}

bool config_knows_locks(const struct config *config, struct error *error)
{
    return !config_engine(config) || puppet_check_locks(&config->puppet, error);
}

static bool add_action(struct config *config, const struct ini_section *section,
                       struct error *error)
{
    const struct action *earlier = policy_action(&config->policy, section->name);
    if (earlier)
        return error_at(error, section->file, section->line, "[action %s] is already at %s",
                        section->name, earlier->origin);
    return action_read(ARRAY_PUSH(config->policy.actions, config->policy.action_count), section,
                       error);
}

bool config_add_actions(struct config *config, const struct ini *ini, struct error *error)
{
    for (size_t i = 0; i < ini->section_count; i++) {
        const struct ini_section *section = &ini->sections[i];
        if (strcmp(section->kind, "action") != 0)
            return error_at(error, section->file, section->line,
                            "only [action NAME] sections belong in this file, not [%s]",
                            section->kind);
        if (!add_action(config, section, error))
            return false;
    }
    return true;
}

static bool read_section(struct config *config, const struct ini_section *section,
                         struct error *error)
{
    static const char *const kinds[] = {"listener", "tls", "broker", "puppet", "action", NULL};
    if (strcmp(section->kind, "action") == 0)
        return add_action(config, section, error);
    if (strcmp(section->kind, "broker") == 0 && !*section->name)
        return broker_settings_read(&config->fronts.broker, section, error);
    for (size_t i = 0; i < COUNT_OF(sections) && !*section->name; i++)
        if (strcmp(section->kind, sections[i].kind) == 0)
            return settings_apply(sections[i].table, section, (char *)config + sections[i].offset,
                                  error);
    return ini_unknown_section(section, kinds, error);
}

static bool open_trusted(struct textfile *file, const char *path, struct error *error)
{
    return ownership_check(path, error) && textfile_open_regular(file, path, error);
}

struct acl *config_load_acl(const struct config *config, struct error *error)
{
    struct textfile file;
    if (!open_trusted(&file, config->acl, error))
        return NULL;
    struct acl *acl = acl_read(&file, error);
    textfile_close(&file);
    return acl;
}

static bool load_trusted(struct ini *ini, const char *path, struct strlist *sources,
                         struct error *error)
{
    strlist_add(sources, path);
    struct textfile file;
    if (!open_trusted(&file, path, error))
        return false;
    bool ok = ini_read(ini, &file, error);
    textfile_close(&file);
    return ok;
}

/* Adds all of its actions, or none. */
static bool load_action_file(struct config *config, const char *path, struct strlist *sources,
                             struct error *error)
{
    struct ini ini = {0};
    size_t earlier_count = config->policy.action_count;
    bool ok = load_trusted(&ini, path, sources, error) && config_add_actions(config, &ini, error);
    while (!ok && config->policy.action_count > earlier_count)
        action_free(&config->policy.actions[--config->policy.action_count]);
    ini_free(&ini);
    return ok;
}

static void load_action_directory(struct config *config, struct strlist *sources)
{
    struct error error;
    char *directory = path_beside(config->file, "actions.d");
    strlist_add(sources, directory);
    struct strlist names = {0};
    if (!ownership_check_so_far(directory, &error) ||
        (!directory_list(directory, &names, &error) && errno != ENOENT))
        strlist_add(&config->left_out, error.text);
    for (size_t i = 0; i < names.count; i++) {
        char *path = xasprintf("%s/%s", directory, names.items[i]);
        if (text_ends(path, ".conf") && !load_action_file(config, path, sources, &error))
            strlist_add(&config->left_out, error.text);
        free(path);
    }
    strlist_free(&names);
    free(directory);
}

static const struct ini_entry *listener_entry(const struct ini *ini, const char *key)
{
    for (size_t i = 0; i < ini->section_count; i++)
        if (strcmp(ini->sections[i].kind, "listener") == 0)
            return ini_find(&ini->sections[i], key);
    return NULL;
}

static bool load_stock_actions(struct config *config, const struct ini *ini,
                               struct strlist *sources, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < config->stock_actions.count; i++) {
        const char *name = text_lower(config->stock_actions.items[i]);
        char *path = xasprintf("%s/%s.conf", config->stock_dir, name);
        ok = load_action_file(config, path, sources, error);
        if (!ok && access(path, F_OK) != 0)
            error_at(error, ini->file, listener_entry(ini, "stock_actions")->line,
                     "there is no stock action \"%s\" in %s", name, config->stock_dir);
        free(path);
    }
    return ok;
}

static bool load_puppet(struct config *config, struct strlist *sources, struct error *error)
{
    struct tls_paths *tls = &config->fronts.tls;
    bool found = puppet_find(&config->puppet, &config->puppet_settings, error);
    bool implied = config->puppet.program && !policy_action(&config->policy, ACTION_RUN);
    if (!implied && !config_engine(config) && tls->ca && tls->cert && tls->key && tls->crl)
        return true; /* nothing depends on Puppet, so neither does a broken puppet.conf */
    if (config->puppet.config)
        strlist_add(sources, config->puppet.config);
    if (!found)
        return false;
    if (!config->puppet.locks_known && config->puppet.state_file)
        strlist_add(sources, config->puppet.state_file); /* the first run settles it */
    tls_paths_complete(tls, &config->puppet);
    char kind[] = "action";
    char name[] = ACTION_RUN;
    struct ini_section empty = {.kind = kind, .name = name, .line = 1, .file = config->file};
    return !implied || add_action(config, &empty, error);
}

static bool check_state_dir(const struct config *config, struct strlist *sources,
                            struct error *error)
{
    if (ownership_check_so_far(config->fronts.state_dir, error))
        return true;
    strlist_take(sources, xasprintf("%s/", config->fronts.state_dir));
    return false;
}

static bool read_all(struct config *config, const struct ini *ini, struct strlist *sources,
                     struct error *error)
{
    for (size_t i = 0; i < ini->section_count; i++)
        if (!read_section(config, &ini->sections[i], error))
            return false;
    const struct ini_entry *allow_from = listener_entry(ini, "allow_from");
    if (allow_from && !config->fronts.allow_from.count)
        return error_at(error, ini->file, allow_from->line,
                        "allow_from is empty; leave it out to allow anyone");
    const struct ini_entry *listen = listener_entry(ini, "listen");
    if (listen && !config->fronts.listen.count)
        return error_at(error, ini->file, listen->line,
                        "listen is empty; leave it out to listen on every address");
    if (listen && strlist_has_nocase(&config->fronts.listen, SETTING_NONE) &&
        !(listen_is_none(&config->fronts.listen) && config->fronts.broker.urls.count))
        return error_at(error, ini->file, listen->line,
                        "listen = none takes no address beside it, and needs a [broker] section");
    for (size_t i = 0; i < config->policy.groups.count; i++)
        text_lower(config->policy.groups.items[i]);
    complete_paths(config);
    if (!load_stock_actions(config, ini, sources, error))
        return false;
    load_action_directory(config, sources);
    config->policy.incomplete = config->left_out.count;
    return load_puppet(config, sources, error) && check_state_dir(config, sources, error);
}

struct config *config_salvage(const char *path, struct strlist *sources, struct error *error)
{
    struct config *config = config_new(path);
    struct ini ini = {0};
    bool ok =
        load_trusted(&ini, config->file, sources, error) && read_all(config, &ini, sources, error);
    ini_free(&ini);
    if (ok)
        return config;
    config_free(config);
    return NULL;
}

struct config *config_load(const char *path, struct strlist *sources, struct error *error)
{
    struct config *config = config_salvage(path, sources, error);
    if (!config || !config->left_out.count)
        return config;
    error_set(error, "%s", config->left_out.items[0]);
    config_free(config);
    return NULL;
}

struct config *config_share(struct config *config)
{
    config->sharers++;
    return config;
}

void config_free(struct config *config)
{
    if (!config || config->sharers--)
        return;
    acl_free(config->policy.acl);
    for (size_t i = 0; i < config->policy.action_count; i++)
        action_free(&config->policy.actions[i]);
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        settings_free(sections[i].table, (char *)config + sections[i].offset);
    broker_settings_free(&config->fronts.broker);
    puppet_free(&config->puppet);
    strlist_free(&config->left_out);
    free(config->policy.actions);
    free(config->file);
    free(config);
}
